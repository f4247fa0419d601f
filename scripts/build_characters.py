"""Write the kernel's character table from `MODEL_TOKENIZER`.

The table ships as data so that every Python, whatever its Unicode version, gives a model the same terms.
Changing it changes the terms of stored models, and so needs a new model format version.
"""

from pathlib import Path

import numpy as np

import newscat
from newscat.text.tokenizer import MODEL_TOKENIZER, TABLE_SIZE, CharacterClass

classes = np.zeros(TABLE_SIZE, np.uint8)
folded = np.zeros(TABLE_SIZE, np.int64)
for code in range(TABLE_SIZE):
    classes[code], folded_text = MODEL_TOKENIZER.classify_character(chr(code))
    # Zero means that the character folds to itself, which keeps the file small.
    if classes[code] != CharacterClass.SEPARATOR and folded_text != chr(code):
        folded[code] = sum(ord(part) << 21 * index for index, part in enumerate(folded_text))
changed = np.flatnonzero(folded).astype(np.uint32)
output_path = Path(newscat.__file__).parent / "data" / "characters.npz"
np.savez_compressed(output_path, kinds=classes, changed=changed, folded=folded[changed])
