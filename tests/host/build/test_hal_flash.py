"""The HAL port's reading of a torn word, on the PC, against the few names of ST's that it uses."""

import ctypes

import pytest

from host.build.cubemx import PORT
from host.build.firmware import INCLUDES
from host.build.generated import protocol_files
from host.build.toolchain import build_library

# The NMI comes at the barrier after the read, and ECCR says nothing.
MAIN_H = """
#include <stdint.h>
typedef int HAL_StatusTypeDef, UART_HandleTypeDef, IWDG_HandleTypeDef;
typedef int DFSDM_Filter_HandleTypeDef, DMA_HandleTypeDef;
typedef struct { uint32_t TypeErase, Banks, Page, NbPages; } FLASH_EraseInitTypeDef;
enum { HAL_OK, FLASH_TYPEERASE_PAGES, FLASH_BANK_2, FLASH_PAGE_SIZE = 2048, FLASH_BANK_SIZE = 1 << 19 };
enum { FLASH_SIZE = 1 << 20 };
extern uint64_t flash[];
extern int raises_nmi;
extern struct controller { volatile uint32_t ECCR; } controller;
#define FLASH (&controller)
#define FLASH_BASE ((uintptr_t)flash)
#define __DSB() (raises_nmi ? NMI_Handler() : (void)0)
#define __HAL_DMA_GET_COUNTER(dma) (*(dma))
#define __HAL_FLASH_GET_FLAG(flag) 0
#define HAL_FLASH_Unlock() HAL_OK
#define HAL_FLASH_Lock() HAL_OK
#define HAL_FLASH_Program(type, address, word) ((void)(address), (void)(word), HAL_OK)
#define HAL_FLASHEx_Erase(erase, failed) ((void)(erase), (void)(failed), HAL_OK)
"""
IDLE = ("Error_Handler", "__DMB", "__ISB", "__HAL_FLASH_CLEAR_FLAG")
CACHE = tuple(f"__HAL_FLASH_DATA_CACHE_{step}" for step in ("DISABLE", "RESET", "ENABLE"))
CHIP_C = """
#pragma GCC visibility push(default)
#include "hal_flash.c"
uint64_t flash[FLASH_SIZE / 8];
struct controller controller;
int raises_nmi, faults;
void HardFault_Handler(void) { faults++; }
const uint8_t *board_image(uint32_t *bytes) { return *bytes = 0, (const uint8_t *)flash; }
"""


@pytest.fixture
def port(tmp_path):
    main_h = MAIN_H + "".join(f"#define {name}(...) (void)0\n" for name in (*IDLE, *CACHE))
    for name, text in (protocol_files() | {"main.h": main_h, "chip.c": CHIP_C}).items():
        (tmp_path / name).write_text(text)
    flags = [*INCLUDES, f"-I{tmp_path}", f"-I{PORT}"]
    library = ctypes.CDLL(str(build_library([tmp_path / "chip.c"], tmp_path / "chip", flags)))
    library.board_flash_read.restype = ctypes.c_bool
    return library


def test_any_nmi_during_a_read_is_a_torn_word_and_any_other_is_a_fault(port):
    raises_nmi, faults = (ctypes.c_int.in_dll(port, name) for name in ("raises_nmi", "faults"))
    for raises_nmi.value in (1, 0):
        assert port.board_flash_read(0, ctypes.byref(ctypes.c_uint64())) == (not raises_nmi.value)
    assert faults.value == 0
    port.NMI_Handler()
    assert faults.value == 1
