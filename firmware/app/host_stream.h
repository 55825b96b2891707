/* The commands with which a host has the board hear its own frames, samples or spectrogram.
 * START and SPECTROGRAM take the listener over from the microphone. */
#ifndef HOST_STREAM_H
#define HOST_STREAM_H

#include "program.h"

protocol_status host_stream_start(const program_request *request);
protocol_status host_stream_frames(const program_request *request, program_reply *reply);
protocol_status host_stream_pcm(const program_request *request, program_reply *reply);
protocol_status host_stream_finish(program_reply *reply);
protocol_status host_stream_spectrogram(const program_request *request, program_reply *reply);

/* Forgets a stream or a spectrogram that the host left unfinished. */
void host_stream_drop(void);

#endif
