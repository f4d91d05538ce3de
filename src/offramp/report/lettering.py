"""How wide text is set, for layouts that are made before any font is at hand."""

import functools

# In ems, at the upper end of each class in Computer Modern. Any other letter counts as one em.
WIDTHS_EM = {
    letter: width
    for width, letters in {
        0.28: "il.,:;!'|[]",
        0.34: "fj -",
        0.40: "Irst()",
        0.45: "cez_",
        0.50: '0123456789ago–/*$"{}\\^~?',
        0.56: "bdhknpquvxyJS",
        0.79: "wABCDEFGHKLNOPQRTUVXYZ±×−+=<>&@",
        0.84: "m%#",
    }.items()
    for letter in letters
}


@functools.lru_cache(maxsize=4096)
def width_em(text: str) -> float:
    return sum(WIDTHS_EM.get(letter, 1.0) for letter in text)
