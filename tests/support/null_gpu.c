// CUDA's libraries with no GPU behind them. They keep a memory budget, log each call that
// costs a GPU time, and compute nothing. null_gpu.py adds an empty function for every other one.
//
// The environment describes the card: see `Card` in null_gpu.py.
#include <driver_types.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define NAME "Null GPU"
#define PAGE 4096

static long setting(const char *name) { return atol(getenv(name)); }

static FILE *log_file;

__attribute__((constructor)) static void open_log(void) {
  const char *path = getenv("NULL_GPU_LOG");
  if (path && (log_file = fopen(path, "a"))) setlinebuf(log_file);
}

// One line: the kind of call, and what is known of it.
static int record(const char *kind, const char *detail) {
  if (log_file) fprintf(log_file, "%s %s\n", kind, detail);
  return cudaSuccess;
}

// ---- Errors and handles

static __thread int last_error;

int cudaPeekAtLastError(void) { return last_error; }

int cudaGetLastError(void) {
  int error = last_error;
  last_error = cudaSuccess;
  return error;
}

const char *cudaGetErrorString(int error) {
  return error == cudaErrorMemoryAllocation ? "out of memory" : "invalid configuration argument";
}

const char *cudaGetErrorName(int error) { return cudaGetErrorString(error); }

int new_handle(void **handle) { return !(*handle = malloc(1)); }

// ---- The card

static __thread int current_device;

static size_t total_bytes(void) { return (size_t)setting("NULL_GPU_MIB") << 20; }

int cuInit(void) { return setting("NULL_GPU_ERROR"); }
int cuDriverGetVersion(int *version) { return *version = 1000 * setting("NULL_GPU_DRIVER"), 0; }
int cuDeviceGetCount(int *count) { return *count = setting("NULL_GPU_COUNT"), 0; }
int cuDeviceGet(int *device, int number) { return *device = number, 0; }
int cuDeviceGetName(char *name) { return strcpy(name, NAME), 0; }
int cuDeviceTotalMem_v2(size_t *bytes) { return *bytes = total_bytes(), 0; }
int cudaDriverGetVersion(int *version) { return cuDriverGetVersion(version); }
int cudaRuntimeGetVersion(int *version) { return cuDriverGetVersion(version); }
int cudaGetDeviceCount(int *count) { return cuDeviceGetCount(count); }
int cudaGetDevice(int *device) { return *device = current_device, 0; }
int cudaSetDevice(int device) { return current_device = device, 0; }
int cudaGetDriverEntryPointByVersion(void) { return cudaErrorNotSupported; }
int cudaStreamIsCapturing(void *stream, int *status) { return *status = 0; }

int cudaGetDeviceProperties(struct cudaDeviceProp *card) {
  long capability = setting("NULL_GPU_CAPABILITY");
  *card = (struct cudaDeviceProp){
      .name = NAME,
      .totalGlobalMem = total_bytes(),
      .major = capability / 10,
      .minor = capability % 10,
      .multiProcessorCount = 80,
      .warpSize = 32,
      .maxThreadsPerBlock = 1024,
      .maxThreadsPerMultiProcessor = 1536,
      .maxThreadsDim = {1024, 1024, 64},
      .maxGridSize = {INT32_MAX, 65535, 65535},
      .sharedMemPerBlock = 48 << 10,
      .sharedMemPerBlockOptin = 99 << 10,
      .sharedMemPerMultiprocessor = 100 << 10,
      .cooperativeLaunch = 1,
  };
  return cudaSuccess;
}

int cudaDeviceGetAttribute(int *value, int attribute) {
  struct cudaDeviceProp card;
  cudaGetDeviceProperties(&card);
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor: return *value = card.major, 0;
    case cudaDevAttrComputeCapabilityMinor: return *value = card.minor, 0;
    case cudaDevAttrMultiProcessorCount: return *value = card.multiProcessorCount, 0;
    case cudaDevAttrWarpSize: return *value = card.warpSize, 0;
    case cudaDevAttrMaxThreadsPerBlock: return *value = card.maxThreadsPerBlock, 0;
    case cudaDevAttrMaxGridDimX: return *value = card.maxGridSize[0], 0;
    case cudaDevAttrMaxSharedMemoryPerBlock: return *value = card.sharedMemPerBlock, 0;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin: return *value = card.sharedMemPerBlockOptin, 0;
    default: return *value = 1, 0;
  }
}

int cuDeviceGetAttribute(int *value, int attribute) {
  return cudaDeviceGetAttribute(value, attribute);
}

// ---- Memory. It is mapped and never touched, so a card may be larger than this machine.

typedef struct { size_t bytes; int device; } Header;  // on the page before an allocation

static pthread_mutex_t memory_lock = PTHREAD_MUTEX_INITIALIZER;
static size_t used_bytes[8];  // by device

int cudaMemGetInfo(size_t *free_bytes, size_t *total) {
  *total = total_bytes();
  *free_bytes = *total - used_bytes[current_device];
  return cudaSuccess;
}

int cudaMalloc(void **pointer, size_t bytes) {
  pthread_mutex_lock(&memory_lock);
  int fits = used_bytes[current_device] + bytes <= total_bytes();
  used_bytes[current_device] += fits ? bytes : 0;
  pthread_mutex_unlock(&memory_lock);
  if (!fits) return record("failed_allocation", ""), last_error = cudaErrorMemoryAllocation;

  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  char *pages = mmap(NULL, PAGE + bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
  *(Header *)pages = (Header){bytes, current_device};
  *pointer = pages + PAGE;
  return record("allocation", "");
}

int cudaFree(void *pointer) {
  if (!pointer) return cudaSuccess;
  Header *header = (Header *)((char *)pointer - PAGE);
  pthread_mutex_lock(&memory_lock);
  used_bytes[header->device] -= header->bytes;
  pthread_mutex_unlock(&memory_lock);
  munmap(header, PAGE + header->bytes);
  return record("free", "");
}

int cudaMallocHost(void **pointer, size_t bytes) { return posix_memalign(pointer, PAGE, bytes); }
int cudaHostAlloc(void **pointer, size_t bytes) { return cudaMallocHost(pointer, bytes); }
int cudaFreeHost(void *pointer) { return free(pointer), 0; }
int cudaMemsetAsync(void) { return record("launch", "memset"); }

// A download reads as the int64 5 again and again. That is an ordinary token, and as floats it is
// about 0, so a search runs to its cap.
int cudaMemcpy(char *target, void *source, size_t bytes, int direction) {
  if (direction == cudaMemcpyHostToDevice) return record("upload", "");
  if (direction != cudaMemcpyDeviceToHost) return record("launch", "copy");
  memset(target, 0, bytes);
  for (size_t at = 0; at < bytes; at += sizeof(int64_t)) target[at] = 5;
  return record("download", "");
}

int cudaMemcpyAsync(char *target, void *source, size_t bytes, int direction) {
  return cudaMemcpy(target, source, bytes, direction);
}

int cudaStreamSynchronize(void) { return record("wait", "stream"); }
int cudaEventSynchronize(void) { return record("wait", "event"); }
int cudaDeviceSynchronize(void) { return record("wait", "device"); }

// ---- Kernels

#define MOST_KERNELS (1 << 17)

typedef struct { const void *function; const char *name; } Kernel;

static Kernel *kernel_of(const void *function) {
  static Kernel table[MOST_KERNELS];
  size_t index = (uintptr_t)function / 16 * 40503 % MOST_KERNELS;
  while (table[index].function && table[index].function != function)
    index = (index + 1) % MOST_KERNELS;
  return &table[index];
}

void *__cudaRegisterFatBinary(void *binary) { return binary; }

void __cudaRegisterFunction(void *binary, void *function, char *unused, const char *name) {
  *kernel_of(function) = (Kernel){function, name};
}

int __cudaGetKernel(void **kernel, void *function) { return *kernel = function, 0; }

static __thread cudaLaunchConfig_t pushed;

int __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
  pushed = (cudaLaunchConfig_t){grid, block, shared, stream};
  return cudaSuccess;
}

int __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared, cudaStream_t *stream) {
  *grid = pushed.gridDim, *block = pushed.blockDim;
  *shared = pushed.dynamicSmemBytes, *stream = pushed.stream;
  return cudaSuccess;
}

int cudaLaunchKernel(void *function, dim3 grid, dim3 block) {
  int is_legal = grid.x && grid.y && grid.z && grid.x <= INT32_MAX && grid.y <= 65535 &&
                 grid.z <= 65535 && block.x * block.y * block.z <= 1024;
  if (!is_legal) return last_error = cudaErrorInvalidConfiguration;
  return record("launch", kernel_of(function)->name);
}

int __cudaLaunchKernel(void *function, dim3 grid, dim3 block) {
  return cudaLaunchKernel(function, grid, block);
}

int cudaLaunchCooperativeKernel(void *function, dim3 grid, dim3 block) {
  return cudaLaunchKernel(function, grid, block);
}

int cudaLaunchKernelExC(const cudaLaunchConfig_t *settings, void *function) {
  return cudaLaunchKernel(function, settings->gridDim, settings->blockDim);
}

int cudaLaunchHostFunc(void *stream, void (*function)(void *), void *argument) {
  return function(argument), 0;
}

int cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks) { return *blocks = 8, 0; }

int cudaFuncGetAttributes(struct cudaFuncAttributes *kernel) {
  int capability = setting("NULL_GPU_CAPABILITY");
  kernel->ptxVersion = kernel->binaryVersion = capability;
  kernel->sharedSizeBytes = 0, kernel->maxThreadsPerBlock = 1024;
  return cudaSuccess;
}

// ---- cuBLAS

// Tensor cores need each matrix's rows to begin at a multiple of 8 halves. A vector has no rows.
static int half_product(int m, int lda, int ldb, int ldc) {
  if (m > 1 && (lda | ldb | ldc) % 8) record("unaligned_product", "");
  return record("launch", "half_product");
}

int cublasGemmEx(void *handle, int transpose_a, int transpose_b, int m, int n, int k, void *alpha,
                 void *a, int a_type, int lda, void *b, int b_type, int ldb, void *beta, void *c,
                 int c_type, int ldc) {
  return half_product(m, lda, ldb, ldc);
}

int cublasGemmStridedBatchedEx(void *handle, int transpose_a, int transpose_b, int m, int n, int k,
                               void *alpha, void *a, int a_type, int lda, long a_stride, void *b,
                               int b_type, int ldb, long b_stride, void *beta, void *c, int c_type,
                               int ldc) {
  return half_product(m, lda, ldb, ldc);
}

int cublasGemmBatchedEx(void) { return record("launch", "product_by_pointers"); }
int cublasSgemmBatched(void) { return record("launch", "product_by_pointers"); }
int cublasSgemm_v2(void) { return record("launch", "float_product"); }
int cublasSgemmStridedBatched(void) { return record("launch", "float_product"); }
int cublasSgeam(void) { return record("launch", "transpose"); }
int cublasLtMatmul(void) { return record("launch", "lt_product"); }
int cublasGetMathMode(void *handle, int *mode) { return *mode = 0; }

// ---- cuDNN

size_t cudnnGetVersion(void) { return 91000; }
int cudnnReduceTensor(void) { return record("launch", "cudnn_reduce"); }
int cudnnSoftmaxForward(void) { return record("launch", "cudnn_softmax"); }
int cudnnRNNForward(void) { return record("launch", "cudnn_rnn"); }
int cudnnDropoutGetStatesSize(void *handle, size_t *bytes) { return *bytes = PAGE, 0; }

int cudnnGetReductionIndicesSize(void *handle, void *reduction, void *x, void *y, size_t *bytes) {
  return *bytes = 0;
}

int cudnnGetReductionWorkspaceSize(void *handle, void *reduction, void *x, void *y, size_t *bytes) {
  return *bytes = 0;
}

int cudnnGetRNNTempSpaceSizes(void *handle, void *rnn, int mode, void *x, size_t *work,
                              size_t *reserve) {
  return *work = *reserve = PAGE, 0;
}

int cudnnGetRNNWeightParams(void *handle, void *rnn, int layer, size_t bytes, void *weights,
                            int gate, void *matrix_shape, void **matrix, void *bias_shape,
                            void **bias) {
  return *matrix = *bias = weights, 0;
}

int cudnnGetTensorNdDescriptor(void *tensor, int most, int *type, int *rank, int *sizes,
                               int *strides) {
  for (int axis = 0; axis < 3; axis++) sizes[axis] = strides[axis] = 1;
  return *rank = 3, *type = 0;
}
