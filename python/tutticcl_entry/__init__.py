"""Entry points. They stand apart from `tutticcl`, so that using one loads neither NumPy nor the library."""
