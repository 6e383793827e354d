"""with_hiprtc.py SOURCE OPTION...: writes the code object to standard output."""

import sys
from pathlib import Path

from hip import hiprtc

source = Path(sys.argv[1])
options = [option.encode() for option in sys.argv[2:]]
_, program = hiprtc.hiprtcCreateProgram(source.read_bytes(), source.name.encode(), 0, [], [])
(status,) = hiprtc.hiprtcCompileProgram(program, len(options), options)
if status != hiprtc.hiprtcResult.HIPRTC_SUCCESS:
    log = bytearray(hiprtc.hiprtcGetProgramLogSize(program)[1])
    hiprtc.hiprtcGetProgramLog(program, log)
    sys.exit(f"{status!r}\n{log.decode()}")
code = bytearray(hiprtc.hiprtcGetCodeSize(program)[1])
hiprtc.hiprtcGetCode(program, code)
sys.stdout.buffer.write(code)
