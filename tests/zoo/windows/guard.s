# The load configuration that Control Flow Guard needs, and that Debian's MinGW lacks.
.section .rdata,"dr"
.globl _load_config_used
.balign 8
_load_config_used:
.long 148
.fill 124
.quad __guard_fids_table, __guard_fids_count
.long __guard_flags
