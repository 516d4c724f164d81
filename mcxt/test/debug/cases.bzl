"""Tests that read the reports of //mcxt/test/debug:cases."""

def cases_test(name, builds, data = []):
    """Runs the script NAME.py as the test NAME_BUILD, for each of builds.

    Args:
      name: the script's name, less its extension.
      builds: builds of the program.
      data: more files that the script needs.
    """
    for build in builds:
        program = "//mcxt/test/debug:cases_" + build
        native.sh_test(
            name = name + "_" + build,
            size = "small",
            timeout = "moderate",
            srcs = [name + ".py"],
            args = ["$(rootpath {})".format(program)],
            data = data + [program, "//mcxt/test/debug:cases.py", "//valgrind/tool:memcheck.sh"],
            env = {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONPATH": "mcxt/test/debug"},
            tags = [build],
        )
