# A hash table that numbers runs of bytes from 1, in the order in which they first come.
#
# The hash is keyed by a secret, so no choice of cells is slow, and no number depends on the secret.

from os import urandom

cdef enum:
    # A cell's last bytes are loaded at once and masked, with no branch on its length. Reading backwards is safe
    # wherever other cells, or an object's header, come before it.
    TAIL = 32
    WORDS = 4           # in a tail
    SLOTS_EACH = 4      # at least, for each distinct cell
    FIRST_SLOT_BITS = 5
    GUESS_BITS = 11
    GUESSES = 1 << GUESS_BITS

cdef struct Tail:
    uint64_t[WORDS] words

cdef struct Entry:
    Tail tail
    Py_ssize_t length
    Py_ssize_t head     # where the bytes before the tail are, in `heads`
    Py_ssize_t row      # the first that holds it
    uint64_t hash

cdef struct HashTable:
    int32_t* slots      # 2^(64 - shift) of them, each an entry's number or 0
    int shift
    Entry* entries      # by number; the null's matches no cell
    Py_ssize_t count
    char* heads
    Py_ssize_t heads_used, heads_size
    uint16_t[GUESSES] guesses   # recent numbers, under a cheap hash

cdef uint32_t[2 * WORDS] SECRET
cdef uint64_t ODD_SECRET = int.from_bytes(urandom(8), "little") | 1
cdef uint8_t[2 * TAIL] TAIL_MASKS   # from byte n on, a mask for the last n bytes
SECRET[:] = memoryview(urandom(sizeof(SECRET))).cast("I").tolist()
memset(&TAIL_MASKS[TAIL], 0xFF, TAIL)


cdef inline uint64_t word_at(const void* at) noexcept nogil:
    return load_integer(<const char*>at, 8, True)


cdef inline Tail tail_of(Bytes cell) noexcept nogil:
    cdef Py_ssize_t w, kept = min(cell.length, <Py_ssize_t>TAIL)
    cdef const char* end = cell.data + cell.length
    cdef char[TAIL] padded
    cdef Tail tail
    if cell.room + cell.length < TAIL:
        memset(padded, 0, TAIL)
        if kept:
            memcpy(&padded[TAIL - kept], end - kept, kept)
        end = &padded[0] + <Py_ssize_t>TAIL
    for w in range(WORDS):
        tail.words[w] = word_at(end - <Py_ssize_t>TAIL + 8 * w) & word_at(&TAIL_MASKS[kept + 8 * w])
    return tail


cdef inline uint64_t stir(uint64_t hash, Tail tail) noexcept nogil:
    """Add UMAC's NH, under which two tails collide for one secret in 2^32, and spread the sum into the high bits."""
    cdef Py_ssize_t w
    for w in range(WORDS):
        hash += (<uint64_t><uint32_t>(<uint32_t>tail.words[w] + SECRET[2 * w])
                 * <uint32_t>(<uint32_t>(tail.words[w] >> 32) + SECRET[2 * w + 1]))
    return (hash ^ (hash >> 32)) * ODD_SECRET


cdef inline uint64_t hash_head(const char* data, Py_ssize_t length) noexcept nogil:
    """Of the bytes before a tail, into which the last run of them may reach."""
    cdef uint64_t hash = 0
    cdef Py_ssize_t run
    cdef Tail piece
    for run in range(ceil_div(length, TAIL)):
        memcpy(&piece, data + run * TAIL, TAIL)
        hash = stir(hash, piece)
    return hash


cdef inline int32_t number_of(HashTable* table, Bytes cell, Py_ssize_t row) noexcept nogil:
    """The cell's number, or OUT_OF_MEMORY. It is most often that of the last cell with its length and a few bytes."""
    if cell.length > TAIL:
        return number_of_long(table, cell.data, cell.length, row)
    if cell.room + cell.length < TAIL:
        return search(table, cell.data, cell.length, cell.room, row)
    cdef const char* end = cell.data + cell.length
    cdef uint64_t sample = word_at(end - 8) & word_at(&TAIL_MASKS[cell.length + TAIL - 8])
    cdef uint16_t* guess = guess_for(table, sample, cell.length)
    cdef const Entry* entry = table.entries + guess[0]
    if entry.length == cell.length and same_32_bytes(end - <Py_ssize_t>TAIL, &entry.tail, &TAIL_MASKS[cell.length]):
        return guess[0]
    return remember(guess, search(table, cell.data, cell.length, cell.room, row))


cdef int32_t number_of_long(HashTable* table, const char* data, Py_ssize_t length, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t head = length - <Py_ssize_t>TAIL
    cdef uint64_t sample = word_at(data + head + 24) + 3 * word_at(data + length // 2) + 5 * word_at(data + length // 8)
    cdef uint16_t* guess = guess_for(table, sample, length)
    cdef const Entry* entry = table.entries + guess[0]
    if entry.length == length and same_32_bytes(data + head, &entry.tail, &TAIL_MASKS[TAIL]):
        if memcmp(table.heads + entry.head, data, head) == 0:
            return guess[0]
    return remember(guess, search(table, data, length, 0, row))


cdef inline uint16_t* guess_for(HashTable* table, uint64_t sample, Py_ssize_t length) noexcept nogil:
    return &table.guesses[((sample + length) * ODD_SECRET) >> (64 - GUESS_BITS)]


cdef inline int32_t remember(uint16_t* guess, int32_t number) noexcept nogil:
    guess[0] = <uint16_t>max(number, 0)     # a number that does not fit becomes a wrong guess, which is harmless
    return number


cdef inline bint same_tail(const Entry* entry, Tail tail, Py_ssize_t length) noexcept nogil:
    cdef uint64_t different = entry.length ^ length
    cdef Py_ssize_t w
    for w in range(WORDS):
        different |= entry.tail.words[w] ^ tail.words[w]
    return different == 0


cdef int32_t search(HashTable* table, const char* data, Py_ssize_t length, Py_ssize_t room,
                    Py_ssize_t row) noexcept nogil:
    cdef Tail tail = tail_of(Bytes(data, length, room))
    cdef Py_ssize_t head = max(0, length - <Py_ssize_t>TAIL)
    cdef uint64_t hash = stir(length + hash_head(data, head), tail), at = hash >> table.shift
    cdef Entry* entry
    while table.slots[at]:
        entry = table.entries + table.slots[at]
        if same_tail(entry, tail, length) and (head == 0 or memcmp(table.heads + entry.head, data, head) == 0):
            return table.slots[at]
        at = (at + 1) & (<uint64_t>-1 >> table.shift)
    entry = table.entries + table.count + 1
    entry.tail, entry.length, entry.head, entry.row, entry.hash = tail, length, table.heads_used, row, hash
    if head and not keep_head(table, data, head):
        return OUT_OF_MEMORY
    table.count += 1
    table.slots[at] = <int32_t>table.count
    if SLOTS_EACH * table.count == <Py_ssize_t>1 << (64 - table.shift) and not resize(table, table.shift - 1):
        table.count, table.slots[at] = table.count - 1, 0
        return OUT_OF_MEMORY
    return <int32_t>table.count


cdef bint keep_head(HashTable* table, const char* data, Py_ssize_t length) noexcept nogil:
    cdef char* heads
    if table.heads_used + length > table.heads_size:
        heads = <char*>realloc(table.heads, 2 * (table.heads_used + length))
        if heads == NULL:
            return False
        table.heads, table.heads_size = heads, 2 * (table.heads_used + length)
    memcpy(table.heads + table.heads_used, data, length)
    table.heads_used += length
    return True


cdef bint resize(HashTable* table, int shift) noexcept nogil:
    cdef Py_ssize_t c, n_slots = <Py_ssize_t>1 << (64 - shift)
    cdef uint64_t at
    if shift < 32:  # numbers are int32
        return False
    cdef Entry* entries = <Entry*>realloc(table.entries, (n_slots // SLOTS_EACH + 1) * sizeof(Entry))
    if entries == NULL:
        return False
    table.entries = entries
    cdef int32_t* slots = <int32_t*>calloc(n_slots, sizeof(int32_t))
    if slots == NULL:
        return False
    for c in range(1, table.count + 1):
        at = entries[c].hash >> shift
        while slots[at]:
            at = (at + 1) & (n_slots - 1)
        slots[at] = <int32_t>c
    free(table.slots)
    table.slots, table.shift = slots, shift
    return True
