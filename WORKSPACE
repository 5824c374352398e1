workspace(name = "aleator")

load("//third_party/sdk:repository.bzl", "sdk_repository")

sdk_repository(name = "sdk")
