# One row given as its entries: a dict whose absent keys are zeros, or a SciPy matrix or array of one row.


cdef inline object plain_integer(cell):
    return int(cell) if isinstance(cell, cnp.integer) and cell.dtype.kind != "m" else cell


cdef tuple entries_of_dict(mapping, dict places):
    """(columns, values). `places` has each name's column, or is None if the keys are column numbers."""
    cdef dict row = dict(mapping)  # another thread may change the caller's
    columns = [plain_integer(name) if places is None else places.get(name) for name in row]
    return columns, [plain_integer(cell) for cell in row.values()]


cdef tuple entries_of_matrix(row, Py_ssize_t width):
    """(columns, values), or None unless it is one row of that width in CSR or COO format."""
    layout = getattr(row, "format", None)
    if type(layout) is not str or layout not in ("csr", "coo") or row.shape not in ((1, width), (width,)):
        return None
    if layout == "csr" and row.indptr.tolist() != [0, len(row.data)]:
        return None
    return row.indices if layout == "csr" else row.col, row.data


cdef bint read_entries(tuple entries, Py_ssize_t width, Row* out) except -1:
    """Read out.count of them. False unless they are plain numbers in distinct columns."""
    cdef Py_ssize_t e
    cdef bint ascending = True
    if not read_row(entries[0], out.count, out.values):
        return False
    for e in range(out.count):
        if not 0 <= out.values[e] < width or out.values[e] != floor(out.values[e]):
            return False
        out.columns[e] = <int32_t>out.values[e]
        ascending &= e == 0 or out.columns[e] > out.columns[e - 1]
    if not ascending and type(entries[0]) is not list and len(set(entries[0].tolist())) < out.count:
        return False
    return read_row(entries[1], out.count, out.values)


cdef void drop_zeros(Row* row) noexcept nogil:
    """Make a dense row sparse."""
    cdef Py_ssize_t j, count = 0
    for j in range(row.count):
        row.values[count], row.columns[count] = row.values[j], <int32_t>j
        count += row.values[j] != 0
    row.count = count


cdef void add_zeros(const Row* sparse, Row* dense) noexcept nogil:
    cdef Py_ssize_t e
    memset(dense.values, 0, 8 * dense.count)
    for e in range(sparse.count):
        dense.values[sparse.columns[e]] = sparse.values[e]
