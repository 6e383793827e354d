// Objects on a rocalloc heap: construct, destroy, and an allocator of the standard's shape.
#pragma once

#include "rocalloc.h"

namespace rocalloc::detail {

struct Placement {
  void* address;
};

template <class T>
ROCALLOC_DEVICE void* allocate_for(Heap heap, usize count) {
  constexpr usize kLargest = ~usize{0};
  // A product that overflows becomes a size that no heap can serve.
  const usize bytes = count > kLargest / sizeof(T) ? kLargest : count * sizeof(T);
  if constexpr (alignof(T) > 16) {
    return heap.aligned_alloc(alignof(T), bytes);
  } else {
    return heap.malloc(bytes);
  }
}

}  // namespace rocalloc::detail

// The standard's placement new needs <new>, which run-time compilers do not have.
ROCALLOC_HOST_DEVICE void* operator new(rocalloc::detail::usize,
                                        rocalloc::detail::Placement place) noexcept {
  return place.address;
}
ROCALLOC_HOST_DEVICE void operator delete(void*, rocalloc::detail::Placement) noexcept {}

namespace rocalloc {

// A T made from `args`, by its constructor or as an aggregate. Null if the heap is full.
template <class T, class... Args>
ROCALLOC_DEVICE T* construct(Heap heap, Args&&... args) {
  const detail::Placement place{detail::allocate_for<T>(heap, 1)};
  if (!place.address) return nullptr;
  if constexpr (__is_constructible(T, Args && ...)) {
    return ::new (place) T(static_cast<Args&&>(args)...);
  } else {
    return ::new (place) T{static_cast<Args&&>(args)...};
  }
}

// Runs the destructor and frees the block. `object` is null, or the address that construct gave.
template <class T>
ROCALLOC_DEVICE void destroy(Heap heap, const T* object) {
  if (object) object->~T();
  heap.free(const_cast<T*>(object));
}

template <class T>
class Allocator {
 public:
  using value_type = T;
  using size_type = detail::usize;

  ROCALLOC_HOST_DEVICE explicit Allocator(Heap heap) noexcept : heap_(heap) {}
  template <class U>
  ROCALLOC_HOST_DEVICE Allocator(const Allocator<U>& other) noexcept : heap_(other.heap()) {}

  // A kernel cannot throw, so a full heap gives null.
  [[nodiscard]] ROCALLOC_DEVICE T* allocate(size_type count) const {
    return static_cast<T*>(detail::allocate_for<T>(heap_, count));
  }
  ROCALLOC_DEVICE void deallocate(T* items, size_type) const noexcept { heap().free(items); }

  ROCALLOC_HOST_DEVICE Heap heap() const noexcept { return heap_; }

 private:
  Heap heap_;
};

template <class T, class U>
ROCALLOC_HOST_DEVICE bool operator==(const Allocator<T>& a, const Allocator<U>& b) noexcept {
  return a.heap().handle() == b.heap().handle();
}

template <class T, class U>
ROCALLOC_HOST_DEVICE bool operator!=(const Allocator<T>& a, const Allocator<U>& b) noexcept {
  return !(a == b);
}

}  // namespace rocalloc
