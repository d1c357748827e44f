import os

# Tests run side by side on few cores, where the idle threads of BLAS spin and slow the others.
for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(name, "1")
