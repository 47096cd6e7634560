-- Lmod prefers this to the Tcl beside it, which it cannot read in a path with a space.
whatis("rocsys @VERSION@: a profiler and tracer for HPC programs")
help("Has the commands of rocsys, ROCm Systems Profiler and Omnitrace. See: man rocsys")

-- A site may link to this file.
local file = subprocess("readlink -f '" .. myFileName():gsub("'", "'\\''") .. "'")
local root = file:match("(.*)/share/modulefiles/")
if not root then
    LmodError("This modulefile is a copy. Replace it by a link into the installation of rocsys.")
end

setenv("@VARIABLE@_ROOT", root)
setenv("@VARIABLE@_DIR", root .. "/share/cmake/@PACKAGE@")
prepend_path("PATH", root .. "/bin")
prepend_path("LD_LIBRARY_PATH", root .. "/lib")
prepend_path("PYTHONPATH", root .. "/@PYTHON@")
prepend_path("CMAKE_PREFIX_PATH", root)
prepend_path("PKG_CONFIG_PATH", root .. "/lib/pkgconfig")
-- Without this variable, man looks beside the directories of PATH.
if os.getenv("MANPATH") then
    prepend_path("MANPATH", root .. "/share/man")
end
