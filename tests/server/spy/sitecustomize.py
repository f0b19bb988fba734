"""With this folder on PYTHONPATH, each Python process lists the modules that it imports, in a file named by its id."""

import os
import sys


class Spy:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name == "torch" or name.startswith("agora_ray"):
            with open(os.path.join(os.environ["IMPORTS_FOLDER"], str(os.getpid())), "a") as file:
                print(name, file=file)


sys.meta_path.insert(0, Spy)
