/* The one place where a generated network is called, through either of X-CUBE-AI's C APIs.
 * Build runtime_ai.c for the `ai_*` API, or runtime_stai.c for the `stai_*` API. */
#ifndef EARMARK_RUNTIME_H
#define EARMARK_RUNTIME_H

#include <stdbool.h>
#include <stdint.h>

#include "network.h"
#include "tensor.h"

#ifdef STAI_NETWORK_IN_1_SIZE_BYTES
#define EARMARK_INPUT_BYTES STAI_NETWORK_IN_1_SIZE_BYTES
#define EARMARK_OUTPUTS STAI_NETWORK_OUT_NUM
#else
#define EARMARK_INPUT_BYTES AI_NETWORK_IN_1_SIZE_BYTES
#define EARMARK_OUTPUTS AI_NETWORK_OUT_NUM
#endif

/* A streaming network's input holds one step's new frames; any other's holds a whole window. */
#ifdef AI_NETWORK_STEP_FRAMES
#define EARMARK_STREAMING 1
#else
#define EARMARK_STREAMING 0
#endif

typedef struct {
    earmark_tensor input, outputs[EARMARK_OUTPUTS];
} earmark_tensors;

/* Starts the network, and says where its tensors are. False if it fails or has an unknown type. */
bool earmark_runtime_init(earmark_tensors *tensors);

/* Runs the network, or one step of it, on the input tensor, which it may overwrite. */
bool earmark_runtime_run(void);

#endif
