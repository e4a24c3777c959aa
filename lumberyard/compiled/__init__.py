"""What kernels are written with: the compiler's settings, SIMD vectors, and reading samples of any dtype."""
