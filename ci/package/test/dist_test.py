#!/usr/bin/env python3
"""Builds a program from the two files that //:dist packs."""

import unittest

from support import (
    CONSUMER,
    DEFINES,
    PACKAGE,
    build,
    check_consumer,
    compilers,
    new_folder,
    run,
)


def make_archive():
    folder = new_folder()
    run(PACKAGE / "dist", "out", BUILD_WORKING_DIRECTORY=str(folder))
    (archive,) = (folder / "out").glob("mcxt-*.tar.gz")
    return archive


class Dist(unittest.TestCase):
    def test_two_files_build_in_every_variant(self):
        archive = make_archive()
        run("tar", "-xf", archive, cwd=archive.parent)
        folder = archive.parent / archive.name.removesuffix(".tar.gz")
        names = sorted(path.name for path in folder.iterdir())
        self.assertEqual(names, ["mcxt.c", "mcxt.h", "mcxt.hpp"])
        sources = ["-DTWO_FILES", f"-I{folder}", CONSUMER, folder / "mcxt.c"]
        for variant, defines in DEFINES.items():
            for compiler in compilers(variant):
                with self.subTest(variant=variant, compiler=compiler[0]):
                    # None of these flags is needed, but a user's own must not cause warnings.
                    flags = ["-Wall", "-Wextra", "-Werror", "-gdwarf-4"]
                    check_consumer(build(*compiler, *flags, *defines, *sources), variant)

    def test_the_archive_is_reproducible(self):
        self.assertEqual(make_archive().read_bytes(), make_archive().read_bytes())


if __name__ == "__main__":
    unittest.main()
