"""The hot steps of a query, each written once for the CPU and for CUDA.

A kernel is a plain function of an item's number and some arrays. A queue runs it for every item:
`host.HOST` in a loop, `cuda.CudaQueue` on a thread each. Kernels allocate nothing and never wait
for each other, and their arrays' shapes never depend on data, so a CUDA graph can replay them.
"""
