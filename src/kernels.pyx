"""The kernels. setup.py compiles this one source once per instruction set."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_Check
from cpython.long cimport PyLong_AsDouble, PyLong_Check
from cpython.ref cimport Py_INCREF, PyObject
from cpython.sequence cimport PySequence_Fast_GET_SIZE, PySequence_Fast_ITEMS
from cython.parallel cimport prange
from libc.float cimport DBL_MAX, DBL_MIN
from libc.math cimport INFINITY, NAN, fabs, floor, ilogb, isfinite, ldexp, log, sqrt
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcmp, memcpy, memset

cnp.import_array()

include "simd.pxi"
include "memory.pxi"
include "jobs.pxi"
include "objects.pxi"
include "rows.pxi"
include "labels.pxi"
include "training.pxi"
include "cells.pxi"
include "moments.pxi"
include "sparse_moments.pxi"
include "counts.pxi"
include "histograms.pxi"
include "smoothing.pxi"
include "posterior.pxi"
include "scorer.pxi"
include "gaussian.pxi"
include "screen.pxi"
include "sparse_gaussian.pxi"
include "tables.pxi"
include "linear.pxi"
include "tempering.pxi"
