/* Stands in for bcryptprimitives.dll, which Rust's standard library imports and Wine 8 lacks. */
unsigned char __stdcall SystemFunction036(void *buffer, unsigned long length);

__declspec(dllexport) int __stdcall ProcessPrng(unsigned char *buffer, unsigned long long length) {
    return length <= 0xffffffff && SystemFunction036(buffer, (unsigned long)length);
}
