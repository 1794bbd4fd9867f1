// A kernel for gfx942 whose debug information uses LLVM's extensions, as ROCm's compiler does. `inner` hides its return
// address behind arithmetic that only its unwind rules can undo.
	.text
	.file 1 "rocm-form.c"
	.cfi_sections .debug_frame
	.protected outer
	.globl outer
	.p2align 8
	.type outer, @function
outer:
.Louter:
	.cfi_startproc
	.cfi_undefined 16
	.loc 1 10
	s_mov_b32 s33, 16
	s_mov_b32 s32, 32
	.loc 1 11 prologue_end
	v_lshlrev_b32 v2, 2, v0
	v_add_u32 v1, 10, v0
	scratch_store_dword off, v1, s33 offset:4 // on_stack
	v_add_u32 v40, 20, v0 // spilled
	v_add_u32 v1, 30, v0
	ds_write_b32 v2, v1 offset:16 // in_lds
	.loc 1 12
	s_getpc_b64 s[4:5]
.Lbase:
	s_add_u32 s4, s4, inner-.Lbase
	s_addc_u32 s5, s5, 0
	s_swappc_b64 s[30:31], s[4:5]
	.loc 1 13
	s_load_dwordx2 s[0:1], s[0:1], 0
	s_load_dwordx2 s[0:1], s[0:1], 0
	v_add_u32 v1, v1, v40
	global_store_dword v2, v1, s[0:1] offset:4
	s_endpgm
	.cfi_endproc
.Louter_end:
	.size outer, .-outer

	// Calls `inner` for two lanes. The others wait at line 23, which only its debug information tells.
	.protected parted
	.globl parted
	.p2align 8
	.type parted, @function
parted:
.Lparted:
	.loc 1 20
	s_mov_b32 s33, 16
	s_mov_b32 s32, 32
	v_add_u32 v1, 10, v0
	scratch_store_dword off, v1, s33 offset:4 // on_stack
	s_mov_b64 s[8:9], exec
	s_mov_b64 exec, 3
	.loc 1 21
	s_getpc_b64 s[4:5]
.Lparted_base:
	s_add_u32 s4, s4, inner-.Lparted_base
	s_addc_u32 s5, s5, 0
	s_swappc_b64 s[30:31], s[4:5]
	.loc 1 22
	s_mov_b64 exec, s[8:9]
	v_mov_b32 v1, 0
.Lwaiting:
	.loc 1 23
	s_endpgm
.Lparted_end:
	.size parted, .-parted

	.type inner, @function
inner:
.Linner:
	.cfi_startproc
	.loc 1 1
	// The frame's address: regx s32, deref_size 4, lit6, shl, lit6, form_aspace_address
	.cfi_escape 0x0f, 9, 0x90, 64, 0x94, 4, 0x36, 0x24, 0x36, 0xe9, 2
	s_mov_b32 s6, s33
	.cfi_register 65, 38
	s_mov_b32 s33, s32
	scratch_store_dword off, v40, s33 offset:8
	// v40: regx v40, swap, offset_uconst 512, call_frame_entry_reg exec, deref_size 8, select_bit_piece 32 64
	.cfi_escape 0x10, 0xa8, 0x14, 17, 0x90, 0xa8, 0x14, 0x16, 0xe9, 5, 0x80, 4, 0xe9, 7, 17, 0x94, 8, 0xe9, 12, 32, 64
	v_mov_b32 v40, 0
	s_not_b32 s30, s30
	v_writelane_b32 v3, s31, 1
	s_mov_b32 s31, 0
	// pc: regx s30, deref_size 4, not, stack_value, piece 4, regx v3, bit_piece 32 32
	.cfi_escape 0x10, 16, 14, 0x90, 62, 0x94, 4, 0x20, 0x9f, 0x93, 4, 0x90, 0x83, 0x14, 0x9d, 32, 32
	.loc 1 2 prologue_end
	v_add_u32 v1, 50, v0 // in_lane
	.loc 1 3
	scratch_load_dword v40, off, s33 offset:8
	s_not_b32 s30, s30
	v_readlane_b32 s31, v3, 1
	s_mov_b32 s33, s6
	s_setpc_b64 s[30:31]
	.cfi_endproc
.Linner_end:
	.size inner, .-inner

	.data
.Lfactor:
	.long 42

	.rodata
	.irp kernel, outer, parted
	.p2align 6
	.amdhsa_kernel \kernel
	.amdhsa_user_sgpr_kernarg_segment_ptr 1
	.amdhsa_group_segment_fixed_size 48
	.amdhsa_next_free_vgpr 44
	.amdhsa_next_free_sgpr 40
	.amdhsa_accum_offset 44
	.end_amdhsa_kernel
	.endr

	.section .debug_abbrev
	.byte 1, 0x11, 1, 0x03, 0x08, 0x25, 0x08, 0x13, 0x0b, 0x10, 0x17, 0x11, 0x01, 0x12, 0x01, 0, 0 // unit
	.byte 2, 0x2e, 1, 0x03, 0x08, 0x11, 0x01, 0x12, 0x01, 0x40, 0x18, 0x8b, 0x7c, 0x18, 0, 0 // function
	.byte 3, 0x34, 0, 0x03, 0x08, 0x49, 0x13, 0x02, 0x18, 0, 0 // variable
	.byte 4, 0x24, 0, 0x03, 0x08, 0x3e, 0x0b, 0x0b, 0x0b, 0, 0 // base type
	.byte 5, 0x01, 1, 0x49, 0x13, 0, 0 // array
	.byte 6, 0x21, 0, 0x37, 0x0b, 0, 0 // subrange
	.byte 7, 0x34, 0, 0x03, 0x08, 0x49, 0x13, 0x3f, 0x19, 0x02, 0x18, 0, 0 // global variable
	.byte 0

	.macro block bytes:vararg
	.byte 2f-1f
1:	.byte \bytes
2:
	.endm
	.macro variable name, type, location:vararg
	.byte 3
	.asciz "\name"
	.long \type-.Lunit
	block \location
	.endm
	// Its frame base: regx s33, deref_size 4, lit5, form_aspace_address
	.macro function name // Its lanes' pcs follow.
	.byte 2
	.asciz "\name"
	.quad .L\name, .L\name\()_end
	block 0x90, 65, 0x94, 4, 0x35, 0xe9, 2
	.endm

	.section .debug_info
.Lunit:
	.long .Lunit_end-.Lunit-4
	.short 4
	.long .debug_abbrev
	.byte 8, 1
	.asciz "rocm-form.c"
	.asciz "clang version 19"
	.byte 0x0c
	.long .debug_line
	.quad .text, .Linner_end
.Lint:
	.byte 4
	.asciz "int"
	.byte 5, 4
.Lfloat:
	.byte 4
	.asciz "float"
	.byte 4, 4
	.byte 7
	.asciz "factor"
	.long .Lint-.Lunit
	.byte 15, 0x03 // addr, stack_value, deref_size 8, lit0, form_aspace_address
	.quad .Lfactor
	.byte 0x9f, 0x94, 8, 0x30, 0xe9, 2
	.byte 7
	.asciz "data" // The host has one too.
	.long .Lint-.Lunit
	block 0xe9, 0x7f // an operation of the future
	function parted
	.byte 14, 0x03 // addr, stack_value, extend 64 64
	.quad .Lwaiting
	.byte 0x9f, 0xe9, 11, 64, 64
	variable on_stack, .Lint, 0x91, 4
	.byte 0
	function outer
	.byte 0
	// fbreg 4, deref_type 4 int, convert float, stack_value
	variable as_float, .Lfloat, 0x91, 4, 0xa6, 4, .Lint-.Lunit, 0xa8, .Lfloat-.Lunit, 0x9f
	variable on_stack, .Lint, 0x91, 4 // fbreg 4
	variable spilled, .Lint, 0x90, 0xa8, 0x14, 0xe9, 3, 0x34, 0x1e, 0xe9, 4 // regx v40, push_lane, lit4, mul, offset
	variable in_lds, .Larray, 0x40, 0x33, 0xe9, 2 // lit16, lit3, form_aspace_address
	.byte 0
	function inner
	block 0xe9, 8, 0xe9, 11, 64, 64 // undefined, extend 64 64
	variable in_lane, .Lint, 0x90, 0x81, 0x14, 0xe9, 3, 0x34, 0x1e, 0xe9, 4 // likewise in v1
	.byte 0
.Larray:
	.byte 5
	.long .Lint-.Lunit
	.byte 6, 8, 0, 0
.Lunit_end:
	.section .debug_line
