MEMORY {
  FLASH (rx) : ORIGIN = 0, LENGTH = 1M
  RAM (rw) : ORIGIN = 0x20000000, LENGTH = 192K
}

stack_top = ORIGIN(RAM) + LENGTH(RAM);

SECTIONS {
  .text : { LONG(stack_top) KEEP(*(.vectors)) *(SORT_BY_ALIGNMENT(.text*))
            *(SORT_BY_ALIGNMENT(.rodata*)) . = ALIGN(4); } > FLASH
  .ARM.exidx : { *(.ARM.exidx*) } > FLASH
  .data : { data_begin = .; *(.data*) . = ALIGN(4); data_end = .; } > RAM AT > FLASH
  .bss : { *(.bss*) . = ALIGN(4); bss_end = .; } > RAM
  data_in_flash = LOADADDR(.data);
}
