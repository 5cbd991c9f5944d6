"""How a test plugin gets its next step from the scripted model: through files, which also reach into a container."""

import os


def ask(cwd, heard):
    """Gives the file in which the step will appear. After parking, that is the step that was held."""
    folder = f"{cwd}/.steps"
    if "If you still need it" in heard and os.path.exists(f"{folder}/held"):
        return f"{folder}/held"
    name = f"{folder}/{os.urandom(4).hex()}"
    with open(name, "wb") as file:
        file.write(heard.encode())
    os.rename(name, f"{name}.asked")
    return f"{name}.step"


def take(path):
    """The text to say, and the command to run if there is one."""
    os.rename(path, held := f"{os.path.dirname(path)}/held")
    with open(held, "rb") as file:
        return file.read().decode().split("\0")
