"""How a graph shows itself in a notebook."""

import shutil
import subprocess

from aleator import _C

# Graphviz can take minutes over the graph of a long model.
_SECONDS = 5


def display_of(graph: _C.Graph) -> dict[str, str]:
    """The diagram, by MIME type; or else the graph's one line, and why there is no diagram."""
    program = shutil.which("dot")
    if program is None:
        reason = "install Graphviz, whose program `dot` draws it"
    else:
        try:
            drawn = subprocess.run(
                [program, "-Tsvg"],
                input=graph.dot(),
                capture_output=True,
                encoding="utf-8",
                timeout=_SECONDS,
                check=True,
            )
            return {"text/plain": repr(graph), "image/svg+xml": drawn.stdout}
        except subprocess.TimeoutExpired:
            reason = f"Graphviz took over {_SECONDS} seconds; run the model for fewer steps"
        except subprocess.CalledProcessError as error:
            reason = f"Graphviz failed: {error.stderr.strip()}"
    return {"text/plain": f"{graph!r}\nNo diagram: {reason}."}
