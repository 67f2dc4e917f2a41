# Sets the options that size a JVM for the sandbox, and those that make a build tool start quickly.
# A JVM cannot see every backend's limit on memory. It is twice the size of the writable folder.
megabytes=$(df -Pk "$HOME" | awk 'NR == 2 { size = int($2 / 512); print (size > 0 && size < 8192) ? size : 8192 }')
# In an exported task's container, that folder is on a disk, and the cgroup has the limit.
megabytes=$(cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes 2>/dev/null |
    awk -v least="$megabytes" '$1 + 0 > 0 && $1 / 1048576 < least { least = int($1 / 1048576) } END { print least }')
sized="-XX:+IgnoreUnrecognizedVMOptions -XX:MaxRAM=${megabytes}m -XX:MaxRAMPercentage=40.0 -XX:-UsePerfData"
# Unlike -XX:+UseSerialGC, this gives way to a collector that the project chooses.
export COMMITARENA_SIZED="$sized -XX:+NeverActAsServerClassMachine -Duser.home=$HOME"
export COMMITARENA_QUICK="$COMMITARENA_SIZED -XX:TieredStopAtLevel=1"
