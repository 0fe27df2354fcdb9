"""The kernels. setup.py compiles this one source once per instruction set."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_Check
from cpython.long cimport PyLong_AsDouble, PyLong_Check
from cpython.object cimport PyObject_GenericSetAttr
from cpython.ref cimport Py_INCREF, PyObject
from cpython.sequence cimport PySequence_Fast_GET_SIZE, PySequence_Fast_ITEMS
from cython.parallel cimport prange
from libc.float cimport DBL_EPSILON, DBL_MAX, DBL_MIN
from libc.math cimport INFINITY, NAN, erf, exp, expm1, fabs, floor, isfinite, lgamma, log, log1p, pow, sqrt
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memcmp, memcpy, memmove, memset

from numbers import Integral

cnp.import_array()

include "simd/vectors.pxi"
include "simd/pairs.pxi"
include "core/system.pxi"
include "core/memory.pxi"
include "core/jobs.pxi"
include "core/turns.pxi"
include "core/sharing.pxi"
include "input/objects.pxi"
include "input/rows.pxi"
include "input/entries.pxi"
include "input/labels.pxi"
include "input/columns.pxi"
include "input/arrow.pxi"
include "input/hashing.pxi"
include "input/distinct.pxi"
include "input/levels.pxi"
include "train/training.pxi"
include "train/merging.pxi"
include "train/forgetting.pxi"
include "train/moments.pxi"
include "train/sparse_moments.pxi"
include "train/scatter.pxi"
include "train/counts.pxi"
include "train/histograms.pxi"
include "train/densities.pxi"
include "train/smoothing.pxi"
include "score/posterior.pxi"
include "score/transforms.pxi"
include "score/term.pxi"
include "score/normal.pxi"
include "score/screen.pxi"
include "score/sparse_normal.pxi"
include "score/lookup.pxi"
include "score/knots.pxi"
include "score/linear.pxi"
include "score/quadratic.pxi"
include "score/sum.pxi"
include "score/scorer.pxi"
include "score/prediction.pxi"
include "score/decisions.pxi"
include "score/votes.pxi"
include "score/tempering.pxi"
include "live/learner.pxi"
include "live/moments.pxi"
include "live/counts.pxi"
include "live/scatter.pxi"
include "live/densities.pxi"
