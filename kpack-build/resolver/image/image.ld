/* One run of code and constants, which works at any address that is a multiple of 4,096. */
SECTIONS {
  .text 0 : { KEEP(*(.entry)) *(.text .text.*) *(.rodata .rodata.*) }
  .dynsym : { *(.dynsym) }
  .relocations : { *(.rela.*) }
  .writable : { *(.got .got.* .data .data.* .bss .bss.* .tdata* .tbss*) }
  /DISCARD/ : { *(.eh_frame* .gcc_except_table* .note.* .comment) }
}
ASSERT(ADDR(.text) == 0, "AArch64 code finds its constants by their pages")
ASSERT(SIZEOF(.relocations) == 0, "the resolver must have no relocation")
ASSERT(SIZEOF(.writable) == 0, "the resolver must have no writable data")
ASSERT(SIZEOF(.text) <= 25K, "the resolver must fit in 25 KiB")
