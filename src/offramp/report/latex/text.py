"""Plain text as LaTeX that pdflatex compiles with no package, whatever letters it holds."""

import functools
import re
import unicodedata

from offramp.report.lettering import width_em

CODE_EM = 5.0  # the width of a letter that is shown as its code
LONGEST_WORD_EM = 12.0  # a longer one may break anywhere
GREEK = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi o pi rho varsigma sigma tau "
    "upsilon varphi chi psi omega"
)
CAPITAL_GREEK = "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
MATHS = {
    **dict(zip(map(chr, range(ord("α"), ord("ω") + 1)), GREEK.split(), strict=True)),
    **dict(zip("ΓΔΘΛΞΠΣΥΦΨΩ", CAPITAL_GREEK.split(), strict=True)),
    "ϵ": "epsilon",
    "ϕ": "phi",
    "µ": "mu",
    "±": "pm",
    "×": "times",
    "·": "cdot",
    "∞": "infty",
    "≤": "leq",
    "≥": "geq",
    "≈": "approx",
    "≠": "neq",
    "→": "to",
}
NEEDING_T1 = '"«»‹›„‚ÐðÞþĐđŊŋĄąĘęĮįŲųǪǫ˛'  # noqa: RUF001
ESCAPES = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: "$o$" if name == "o" else f"$\\{name}$" for character, name in MATHS.items()},
    **{character: rf"{{\fontencoding{{T1}}\selectfont {character}}}" for character in NEEDING_T1},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a row's end or a rule, LaTeX would read these three as options
    "(": "{(}",
    "*": "{*}",
    "−": "$-$",
    "–": "--",
}
# Only the document knows which letters its engine and packages can set. One that they cannot shows its code.
LETTER_OR_CODE = (
    r"\providecommand{\letterorcode}[2]{\ifdefined\Umathchar#1\else"
    r"\ifcsname u8:\detokenize{#1}\endcsname#1\else{[U+#2]}\fi\fi}%"
)


def escaped(plain: str) -> str:
    return "".join(map(_escaped_letter, unicodedata.normalize("NFC", plain)))


def set_width_em(plain: str) -> float:
    """The most that the text takes on one line."""
    if plain.isascii():
        return width_em(plain)
    letters = unicodedata.normalize("NFC", plain)
    return sum(CODE_EM if _may_lack_font(letter) else width_em(letter) for letter in letters)


def words_of(plain: str) -> list[str]:
    """The pieces between which a line may break. A path or a dotted key breaks after its signs."""
    words: list[str] = []
    for word in re.findall(r"\S+\s*|\s+", unicodedata.normalize("NFC", plain)):
        is_whole = set_width_em(word) <= LONGEST_WORD_EM and not re.search(r"[a-z]\.[a-z]", word)
        for piece in [word] if is_whole else filter(None, re.split(r"(?<=[./\\,])(?=\w)", word)):
            words += [piece] if set_width_em(piece) <= LONGEST_WORD_EM else _cut(piece)
    return words


def _cut(word: str) -> list[str]:
    pieces = [""]
    for letter in word:
        if set_width_em(pieces[-1] + letter) > LONGEST_WORD_EM / 2:
            pieces.append("")
        pieces[-1] += letter
    return pieces


def _may_lack_font(letter: str) -> bool:
    return ord(letter) > 0xFF and letter not in ESCAPES


@functools.cache
def _escaped_letter(letter: str) -> str:
    if _may_lack_font(letter):
        return rf"\letterorcode{{{letter}}}{{{ord(letter):04X}}}"
    return ESCAPES.get(letter, letter)
