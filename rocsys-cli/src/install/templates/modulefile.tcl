#%Module1.0

module-whatis "rocsys @VERSION@: a profiler and tracer for HPC programs"

proc ModulesHelp {} {
    puts stderr "Has the commands of rocsys, ROCm Systems Profiler and Omnitrace. See: man rocsys"
}

# A site may link to this file, and Tcl follows a link only if it is not the last part of a path.
set root [file normalize $ModulesCurrentModulefile/_]
for {set level 0} {$level < 5} {incr level} {
    set root [file dirname $root]
}

setenv @VARIABLE@_ROOT $root
setenv @VARIABLE@_DIR $root/share/cmake/@PACKAGE@
prepend-path PATH $root/bin
prepend-path LD_LIBRARY_PATH $root/lib
prepend-path PYTHONPATH $root/@PYTHON@
prepend-path CMAKE_PREFIX_PATH $root
prepend-path PKG_CONFIG_PATH $root/lib/pkgconfig
# Without this variable, man looks beside the directories of PATH.
if {[info exists env(MANPATH)]} {
    prepend-path MANPATH $root/share/man
}
