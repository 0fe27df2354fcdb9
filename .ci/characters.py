"""Writes src/input/characters.h, the table that says what each character is to the splitting of words.

Model files hold the hashes of words, so a new table changes the answers of stored models. The present one was written
with `pip install unicodedata2==18.0.0 regex`, on Python 3.11, from the root of the repository.
"""

import textwrap
import unicodedata
from pathlib import Path

import regex
import unicodedata2

SPACE, LETTER, SYMBOL, UNSPACED, INVISIBLE = range(1, 6)  # These roles and flags are those of characters.pxd.
DIGIT, EMOJI, VERBATIM = 8, 16, 32

# These blocks are written without spaces: Thai and Lao, Myanmar, Khmer, kana, and the ideographs.
UNSPACED_BLOCKS = (0xE00, 0xF00), (0x1000, 0x10A0), (0x1780, 0x1800), (0x3040, 0xA000), (0x20000, 0x33480)
# Extended_Pictographic includes the code points that are reserved for future emoji. U+20E3 is the frame of a keycap.
IS_EMOJI = regex.compile(r"[\p{Extended_Pictographic}\u20e3]").match
IS_HALF_OF_FLAG = regex.compile(r"\p{Regional_Indicator}").match
IS_INVISIBLE = regex.compile(r"[\p{Default_Ignorable_Code_Point}\p{Cf}]").match

HEADER = """\
/* .ci/characters.py wrote this table from the Unicode Character Database, version {version}. Do not edit it.
   An entry starts a run of like characters. Its last two digits are their role and flags, as characters.pxd has them,
   and the digits before those are the first code point. */

static const uint32_t CHARACTER_RUNS[] = {{
{entries}
}};

#define N_CHARACTER_RUNS {n_entries}
"""


def describe(character: str) -> int:
    """Return the character's role, plus its flags."""
    category = unicodedata2.category(character)
    flags = VERBATIM * (unicodedata.category(character) == "Cn") + DIGIT * (category == "Nd")
    if IS_INVISIBLE(character):
        return INVISIBLE | flags
    if IS_HALF_OF_FLAG(character):
        return UNSPACED | EMOJI | flags
    # An emoji that normalises to letters, as the trade mark sign does, is read as those letters.
    if IS_EMOJI(character) and not any(map(str.isalpha, unicodedata.normalize("NFKC", character))):
        return SYMBOL | EMOJI | VERBATIM
    if category[0] not in "LMN":
        return (SYMBOL if category in ("Sc", "So") else SPACE) | flags
    return (UNSPACED if any(low <= ord(character) < high for low, high in UNSPACED_BLOCKS) else LETTER) | flags


def main() -> None:
    """Write the table."""
    if unicodedata.unidata_version != "14.0.0":
        raise SystemExit("Run this on Python 3.11, whose Unicode 14 says which characters every Python can normalise.")
    described = [describe(chr(code)) for code in range(0x110000)]
    entries = [
        f"0x{code:X}{kind:02X}," for code, kind in enumerate(described) if not code or kind != described[code - 1]
    ]
    lines = textwrap.fill(" ".join(entries), 120, initial_indent="    ", subsequent_indent="    ")
    text = HEADER.format(version=unicodedata2.unidata_version, entries=lines, n_entries=len(entries))
    Path("src/input/characters.h").write_text(text)


if __name__ == "__main__":
    main()
