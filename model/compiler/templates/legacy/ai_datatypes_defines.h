/* CubeMX's app_x-cube-ai.c includes this for the API's types. Written for Earmark. */
#include "ai_platform.h"
