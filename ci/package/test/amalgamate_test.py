#!/usr/bin/env python3
"""Checks the joining of sources on the cases that could go wrong unseen."""

import unittest

from support import PACKAGE, attempt, build, new_folder, run


def join(files):
    folder = new_folder()
    files = {"mcxt/include/mcxt/mcxt.h": "", **files}
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return attempt(PACKAGE / "amalgamate.py", ".", *files, cwd=folder), folder / "mcxt.c"


class Amalgamate(unittest.TestCase):
    def test_a_header_first_included_under_a_false_condition_is_not_lost(self):
        _, source = join(
            {
                "a.h": "#ifndef A_H\n#define A_H\nenum { ZERO };\n#endif\n",
                "b.c": '#if 0\n#include "a.h"\n#endif\n',
                "c.c": '#if 1\n#include "a.h"\n#endif\nint main(void) { return ZERO; }\n',
            }
        )
        run(build("cc", source))

    def test_a_macro_ends_with_its_file(self):
        _, source = join({"a.c": "#define main other\n", "b.c": "int main(void) { return 0; }\n"})
        run(build("cc", source))

    def test_an_unknown_include_is_named(self):
        result, _ = join({"a.c": '#include "absent.h"\n'})
        self.assertNotEqual(result.returncode, 0)
        self.assertIn("a.c includes absent.h", result.stderr)


if __name__ == "__main__":
    unittest.main()
