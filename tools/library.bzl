"""The rules for Aleator's own libraries."""

load(":sources.bzl", "PACKAGES")

def bundled(name, srcs, apart = []):
    """Joins source files into one, and returns what to compile.

    Nearly all of a file's compile time goes into torch's headers, so this is several times faster.
    The price is that private names must be unique within a bundle.

    Args:
      name: a prefix for the targets that this makes.
      srcs: .cc files of this package.
      apart: folders that each get a bundle of their own, to be compiled side by side.

    Returns:
      The `srcs` of a C++ rule, which must also depend on `:<name>_sources`.
    """
    groups = {}
    for source in srcs:
        folders = [folder for folder in apart if source.startswith(folder + "/")]
        groups.setdefault(folders[0] if folders else "", []).append(source)
    bundles = []
    for folder, sources in groups.items():
        bundle = "%s_%s_bundle.cc" % (name, folder.replace("/", "_"))
        lines = ["'#include \"%s/%s\"'" % (native.package_name(), source) for source in sources]
        native.genrule(
            name = bundle.removesuffix(".cc"),
            outs = [bundle],
            cmd = "printf '%%s\\n' %s > $@" % " ".join(lines),
        )
        bundles.append(bundle)
    native.cc_library(
        name = name + "_sources",
        textual_hdrs = srcs,
        visibility = ["//visibility:private"],
    )
    return select({Label("//tools:unbundled"): srcs, "//conditions:default": bundles})

def aleator_headers(name, **attributes):
    """A cc_library whose headers are included as aleator/<package>/<file>."""
    native.cc_library(
        name = name,
        strip_include_prefix = "/",
        include_prefix = "aleator",
        **attributes
    )

def aleator_library(
        name,
        visibility,
        deps,
        internal_visibility = [],
        internal_deps = [],
        interface_visibility = [],
        exposed = [],
        elsewhere = [],
        extensions = []):
    """The library of a whole package, and targets for the headers that its users cannot include.

    `:internal` has those in its internal/ folders. `:interface` has those in interface/, which are
    all that the layer above may know beside the public ones.

    Args:
      name: of the library.
      visibility: of the library.
      deps: what the public headers need.
      internal_visibility: who else may use the private headers, beside the tests.
      internal_deps: the private headers of other packages.
      interface_visibility: who may use the interface.
      exposed: patterns for the private headers that public ones include.
      elsewhere: headers that belong to another target of the package.
      extensions: folders that are compiled as a user's code is, with public headers and their own.
    """
    in_extensions = [folder + "/**" for folder in extensions]
    own = native.glob([folder + "/internal/*.h" for folder in extensions], exclude = exposed)
    interface = native.glob(["interface/*.h"], exclude = exposed)
    private = native.glob(["**/internal/**/*.h"], exclude = exposed + elsewhere + own)
    public = native.glob(["**/*.h"], exclude = private + interface + own + elsewhere)
    headers = ":%s_headers" % name
    aleator_headers(name = name + "_headers", hdrs = public, deps = deps)
    aleator_headers(name = "interface", hdrs = interface, deps = [headers], visibility = interface_visibility or None)
    aleator_headers(
        name = "internal",
        hdrs = private,
        deps = [headers, ":interface"] + internal_deps,
        visibility = ["//tests:__subpackages__"] + internal_visibility,
    )
    aleator_headers(name = "extension_headers", hdrs = own, deps = [headers])

    # Nothing in the shared library refers to these objects, so they are always linked.
    native.cc_library(
        name = "extensions",
        srcs = bundled("extensions", native.glob([folder + "/*.cc" for folder in in_extensions])),
        implementation_deps = [":extension_headers", ":extensions_sources"],
        alwayslink = True,
    )
    native.cc_library(
        name = name,
        srcs = bundled(name, native.glob(["**/*.cc"], exclude = in_extensions), PACKAGES[native.package_name()]),
        deps = [headers],
        implementation_deps = [":extensions", ":internal", ":%s_sources" % name],
        alwayslink = True,
        visibility = visibility,
    )
