"""What the CPU that Numba compiles for can do. NUMBA_CPU_NAME and NUMBA_CPU_FEATURES steer it."""

from llvmlite import binding
from numba.core import codegen, config

CPU: str = config.CPU_NAME or binding.get_host_cpu_name()
_features = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
FEATURES = frozenset(name[1:] for name in _features.split(",") if name.startswith("+"))

X86 = binding.get_process_triple().startswith("x86_64")
# float32 values in one vector register, and the number of such registers
LANES = 16 if "avx512bw" in FEATURES else 8 if "avx2" in FEATURES else 4
REGISTERS = 16 if X86 and LANES < 16 else 32

# Multiply-adds that take twice (int16) or four times (int8) as many values as float32 ones.
HAS_INT16_PRODUCTS = LANES >= 8
HAS_INT8_PRODUCTS = HAS_INT16_PRODUCTS and ("avx512vnni" if LANES == 16 else "avxvnni") in FEATURES
