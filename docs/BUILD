exports_files(["python.md"])
