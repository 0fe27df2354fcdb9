// GaussianNB's CUDA kernels. No thread waits for another, so a C++ compiler can run them as plain loops in the tests.
//
// X has n rows and d columns, and its cell (i, j) is X[i * row_step + j * column_step]. arrays.py defines these macros:
//   CELL      the type of X's cells, float or double. All arithmetic is in double
//   LABEL     the type of the labels
//   WIDTH     how many cells a thread loads at once
//   MISSING   whether NaN is a missing value, and not an error
//   WEIGHTED  whether the training rows have weights
//   CLASSES   how many classes a thread scores at once

typedef long long index_t;
#define THREAD (blockIdx.x * (index_t)blockDim.x + threadIdx.x)
#define THREADS (gridDim.x * (index_t)blockDim.x)

// These three were the fastest of a sweep on an H100.
constexpr int AHEAD = 8;   // A training thread has this many loads in flight.
constexpr int ROWS = 2;    // A thread scores this many rows.
constexpr int UNROLL = 2;  // The loop over a row's columns is unrolled this many times.

// As on the host, scores below -FAR_SCORE have lost their last digits, and a probability below e^LEAST_LOG is 0.
constexpr double FAR_SCORE = 4194304.0, LEAST_LOG = -708.0;

struct alignas(WIDTH * sizeof(CELL)) Cells { CELL at[WIDTH]; };
struct alignas(16) Pair { double mean, scale; };

__device__ inline double exp_or_zero(double x) { return x < LEAST_LOG ? 0.0 : exp(x); }

// Sets first[v] to the first row of label v, and first[n_values] to that of a label outside the range.
extern "C" __global__ void find_labels(const LABEL *y, index_t n, index_t n_values, unsigned long long *first)
{
    for (index_t start = THREAD; start < n; start += AHEAD * THREADS) {
        index_t labels[AHEAD];
#pragma unroll
        for (int u = 0; u < AHEAD; u++) labels[u] = y[min(start + u * THREADS, n - 1)];
#pragma unroll
        for (int u = 0; u < AHEAD; u++) {
            index_t value = labels[u] < 0 || labels[u] > n_values ? n_values : labels[u];
            unsigned long long row = min(start + u * THREADS, n - 1);
            if (first[value] > row) atomicMin(first + value, row);
        }
    }
}

// Sums narrow rows of few classes, without weights or missing values. A thread takes one column of every lanes-th row,
// and has its own sums in shared memory. The result is sums[class][lane][plane][column], where the planes are the sums
// of 1, of x - shift[class][column] and of its square.
extern "C" __global__ void sum_in_order(const CELL *X, index_t row_step, index_t column_step, const LABEL *y, const int *codes,
                                        index_t n, int d, int n_classes, index_t lanes, const double *shift, double *sums)
{
    extern __shared__ double shared[];
    index_t lane = THREAD / d;
    int j = THREAD % d;
    if (lane >= lanes) return;
    double *own = shared + threadIdx.x;
    for (int i = 0; i < 3 * n_classes; i++) own[i * blockDim.x] = 0;
    for (index_t start = lane; start < n; start += AHEAD * lanes) {
        CELL cells[AHEAD];
        LABEL labels[AHEAD];
#pragma unroll
        for (int u = 0; u < AHEAD; u++) {
            index_t row = min(start + u * lanes, n - 1);
            cells[u] = X[row * row_step + j * column_step], labels[u] = y[row];
        }
#pragma unroll
        for (int u = 0; u < AHEAD; u++) {
            if (start + u * lanes >= n) break;
            int k = codes[labels[u]];
            double z = cells[u] - shift[k * d + j], *sum = own + 3 * k * blockDim.x;
            sum[0] += 1, sum[blockDim.x] += z, sum[2 * blockDim.x] += z * z;
        }
    }
    for (int k = 0; k < n_classes; k++)
        for (int plane = 0; plane < 3; plane++) sums[((k * lanes + lane) * 3 + plane) * d + j] = own[(3 * k + plane) * blockDim.x];
}

// Sums any rows, into the same layout. Class k's rows are order[bounds[k]] to order[bounds[k + 1] - 1], so a thread's
// sums stay in registers. With MISSING, a fourth plane has the weight of the cells that were observed.
extern "C" __global__ void sum_by_class(const CELL *X, index_t row_step, index_t column_step, const double *weights, const index_t *order,
                                        const index_t *bounds, int d, int n_classes, index_t lanes, const double *shift, double *sums)
{
    index_t share = THREAD / (d / WIDTH), k = share / lanes;
    int j = THREAD % (d / WIDTH) * WIDTH;
    if (k >= n_classes) return;
    double origin[WIDTH], sum[WIDTH] = {}, squares[WIDTH] = {}, observed[WIDTH] = {}, rows = 0;
    for (int w = 0; w < WIDTH; w++) origin[w] = shift[k * d + j + w];
    for (index_t start = bounds[k] + share % lanes, end = bounds[k + 1]; start < end; start += AHEAD * lanes) {
        Cells cells[AHEAD];
#pragma unroll
        for (int u = 0; u < AHEAD; u++) cells[u] = *(const Cells *)(X + order[min(start + u * lanes, end - 1)] * row_step + j * column_step);
#pragma unroll
        for (int u = 0; u < AHEAD; u++) {
            if (start + u * lanes >= end) break;
            double weight = WEIGHTED ? weights[order[start + u * lanes]] : 1.0;
            rows += weight;
#pragma unroll
            for (int w = 0; w < WIDTH; w++) {
                double z = cells[u].at[w] - origin[w];
                if (MISSING && z != z) continue;
                observed[w] += weight, sum[w] += weight * z, squares[w] += weight * z * z;
            }
        }
    }
    for (int w = 0; w < WIDTH; w++) {
        double *out = sums + share * (3 + MISSING) * d + j + w;
        out[0] = rows, out[d] = sum[w], out[2 * d] = squares[w];
        if (MISSING) out[3 * d] = observed[w];
    }
}

// Adds sums[class][lanes][width] into folded[class][fewer][width], in a fixed order.
extern "C" __global__ void fold(const double *sums, int n_classes, index_t lanes, index_t fewer, index_t width, double *folded)
{
    index_t k = THREAD / width / fewer;
    if (k >= n_classes) return;
    double sum = 0;
#pragma unroll 8
    for (index_t lane = THREAD / width % fewer; lane < lanes; lane += fewer) sum += sums[(k * lanes + lane) * width + THREAD % width];
    folded[THREAD] = sum;
}

// Writes each row's label, or its probabilities or their logarithms. The output that is not wanted is a null pointer.
// A thread scores ROWS rows, CLASSES classes at a time. `pairs` and `log_deviations` are indexed by
// [group of classes][column][class in the group], and a class that pads the last group has the constant minus infinity.
// A row that is not finite, or too far from every class for plain sums, is marked in `declined` for the host to score.
extern "C" __global__ void score(const CELL *__restrict__ X, index_t row_step, index_t column_step, index_t n, int d, int n_classes,
                                 const Pair *__restrict__ pairs, const double *__restrict__ log_deviations,
                                 const double *__restrict__ constants, const LABEL *__restrict__ classes, LABEL *labels,
                                 double *probabilities, index_t out_row_step, index_t out_class_step, int logarithms, bool *declined)
{
    index_t rows[ROWS];
    double best[ROWS], total[ROWS], scores[ROWS][CLASSES];
    int winner[ROWS];
    bool keeps_scores = n_classes > CLASSES || logarithms;  // The output then holds the scores until the best is known.
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
        rows[r] = (blockIdx.x * (index_t)ROWS + r) * blockDim.x + threadIdx.x;
        best[r] = -1e300, total[r] = 0, winner[r] = 0;
    }
    for (int first = 0; first < n_classes; first += CLASSES, pairs += d * CLASSES, log_deviations += d * CLASSES) {
#pragma unroll
        for (int r = 0; r < ROWS; r++)
#pragma unroll
            for (int k = 0; k < CLASSES; k++) scores[r][k] = constants[first + k];
#pragma unroll UNROLL
        for (int j = 0; j < d; j += WIDTH) {
            Cells cells[ROWS];
#pragma unroll
            for (int r = 0; r < ROWS; r++) cells[r] = *(const Cells *)(X + min(rows[r], n - 1) * row_step + j * column_step);
#pragma unroll
            for (int w = 0; w < WIDTH; w++)
#pragma unroll
                for (int k = 0; k < CLASSES; k++) {
                    Pair pair = pairs[(j + w) * CLASSES + k];
#pragma unroll
                    for (int r = 0; r < ROWS; r++) {
                        double t = (cells[r].at[w] - pair.mean) * pair.scale;
                        if (!MISSING) scores[r][k] -= t * t;
                        else if (cells[r].at[w] == cells[r].at[w]) scores[r][k] -= t * t + log_deviations[(j + w) * CLASSES + k];
                    }
                }
        }
#pragma unroll
        for (int r = 0; r < ROWS; r++) {
            double before = best[r];
#pragma unroll
            for (int k = 0; k < CLASSES; k++)
                if (scores[r][k] > best[r]) best[r] = scores[r][k], winner[r] = first + k;
            if (!probabilities || rows[r] >= n) continue;
            if (first) total[r] *= exp(before - best[r]);
#pragma unroll
            for (int k = 0; k < CLASSES; k++) {
                if (keeps_scores && first + k < n_classes) probabilities[rows[r] * out_row_step + (first + k) * out_class_step] = scores[r][k];
                total[r] += scores[r][k] = exp_or_zero(scores[r][k] - best[r]);
            }
        }
    }
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
        if (rows[r] >= n) continue;
        if (best[r] < -FAR_SCORE) declined[rows[r]] = true;
        if (labels) labels[rows[r]] = classes[winner[r]];
        if (!probabilities) continue;
        double *out = probabilities + rows[r] * out_row_step, share = 1 / total[r];
        if (logarithms) {
            double log_total = log(total[r]);
            for (int k = 0; k < n_classes; k++) out[k * out_class_step] = out[k * out_class_step] - best[r] - log_total;
        } else if (!keeps_scores) {
#pragma unroll
            for (int k = 0; k < CLASSES; k++)
                if (k < n_classes) out[k * out_class_step] = scores[r][k] * share;
        } else {
            for (int k = 0; k < n_classes; k++) out[k * out_class_step] = exp_or_zero(out[k * out_class_step] - best[r]) * share;
        }
    }
}
