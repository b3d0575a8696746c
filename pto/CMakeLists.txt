target_sources(pto PRIVATE kernels/ce_hvp.cpp kernels/softmax.cpp)
