"""The rule for Aleator's own libraries."""

def aleator_library(name, **attributes):
    """A cc_library whose headers are included as aleator/<package>/<file>."""
    native.cc_library(
        name = name,
        strip_include_prefix = "/",
        include_prefix = "aleator",
        **attributes
    )
