/* Each kind of memory starts on a page of its own: the device tells spaces apart by address. */
SECTIONS {
  . = 0x1000;
  .text : { *(.text .text.*) }
  .kernels : { KEEP(*(.kernels)) }
  . = ALIGN(0x1000);
  .constant : { KEEP(*(.constant)) }
  . = ALIGN(0x1000);
  .rodata : { *(.rodata .rodata.* .srodata .srodata.*) }
  .eh_frame : { KEEP(*(.eh_frame)) }
  .dynsym : { *(.dynsym) }
  .dynstr : { *(.dynstr) }
  .hash : { *(.hash) }
  .gnu.hash : { *(.gnu.hash) }
  .rela.dyn : { *(.rela.dyn) }
  .dynamic : { *(.dynamic) }
  .data : { *(.data .data.* .sdata .sdata.* .got) }
  .bss : { *(.sbss .sbss.* .bss .bss.*) }
  . = ALIGN(0x1000);
  .shared (NOLOAD) : { *(.shared) }
}
