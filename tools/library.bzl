"""The rules for Aleator's own libraries."""

def bundled(name, srcs):
    """Joins the source files of each folder into one, and returns what to compile.

    Nearly all of a file's compile time goes into torch's headers, so this is several times faster.
    The price is that private names must be unique within a folder.

    Args:
      name: a prefix for the targets that this makes.
      srcs: .cc files of this package.

    Returns:
      The `srcs` of a C++ rule, which must also depend on `:<name>_sources`.
    """
    folders = {}
    for source in srcs:
        folders.setdefault(source.rpartition("/")[0], []).append(source)
    bundles = []
    for folder, sources in folders.items():
        bundle = "%s_%s_bundle.cc" % (name, folder.replace("/", "_"))
        lines = ["'#include \"%s/%s\"'" % (native.package_name(), source) for source in sources]
        native.genrule(
            name = bundle.removesuffix(".cc"),
            outs = [bundle],
            cmd = "printf '%%s\\n' %s > $@" % " ".join(lines),
        )
        bundles.append(bundle)
    native.cc_library(name = name + "_sources", textual_hdrs = srcs)
    return select({Label("//tools:unbundled"): srcs, "//conditions:default": bundles})

def aleator_library(name, srcs = [], deps = [], **attributes):
    """A cc_library whose headers are included as aleator/<package>/<file>."""
    native.cc_library(
        name = name,
        srcs = bundled(name, srcs) if srcs else [],
        deps = deps + ([":%s_sources" % name] if srcs else []),
        strip_include_prefix = "/",
        include_prefix = "aleator",
        # Nothing in the shared library refers to them.
        alwayslink = True,
        **attributes
    )
