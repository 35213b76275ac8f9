//go:build !purego

#include "textflag.h"

// FOLD takes the CX bytes at SI into the CRC in AX: eight at a time, then four, then
// one at a time. Its arguments are the names of its labels.
#define FOLD(words, half, bytes, done) \
	CMPQ   CX, $8   \
	JB     half     \
words:              \
	CRC32Q (SI), AX \
	ADDQ   $8, SI   \
	SUBQ   $8, CX   \
	CMPQ   CX, $8   \
	JAE    words    \
half:               \
	CMPQ   CX, $4   \
	JB     bytes    \
	CRC32L (SI), AX \
	ADDQ   $4, SI   \
	SUBQ   $4, CX   \
bytes:              \
	TESTQ  CX, CX   \
	JZ     done     \
	CRC32B (SI), AX \
	INCQ   SI       \
	DECQ   CX       \
	JMP    bytes    \
done:

// func sumSSE42(key, value []byte) uint32
TEXT ·sumSSE42(SB), NOSPLIT, $0-52
	MOVL $-1, AX
	MOVQ key_base+0(FP), SI
	MOVQ key_len+8(FP), CX
	FOLD(keyWords, keyHalf, keyBytes, keyDone)
	MOVQ value_base+24(FP), SI
	MOVQ value_len+32(FP), CX
	FOLD(valueWords, valueHalf, valueBytes, valueDone)
	NOTL AX
	MOVL AX, ret+48(FP)
	RET
