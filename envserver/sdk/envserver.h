/* Makes a simulator in C or C++ an environment of envserver. It needs only C99 and POSIX.
 *
 * A simulator binds its own variables as its observation and its action. Then it is either
 *
 *   a program, which calls envserver_connect, envserver_reset and envserver_exchange, or
 *   a library, which names its callbacks with ENVSERVER_LIBRARY or its class with ENVSERVER_CLASS.
 *
 * docs/simulators.md has an example of each, and docs/program-protocol.md describes the messages.
 */
#ifndef ENVSERVER_H
#define ENVSERVER_H

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define ENVSERVER_VERSION 1

#ifndef ENVSERVER_API /* envserver.c defines it as nothing, for other languages to link. */
#define ENVSERVER_API static inline
#endif

typedef struct envserver_env envserver_env; /* One environment. */

typedef enum { ENVSERVER_OBSERVATION, ENVSERVER_ACTION } envserver_role;

typedef enum {
  ENVSERVER_FLOAT32,
  ENVSERVER_FLOAT64,
  ENVSERVER_UINT8,
  ENVSERVER_INT32,
  ENVSERVER_INT64
} envserver_dtype;

typedef struct {
  double reward;
  int terminated, truncated;
} envserver_result;

/* ---- Describing an environment. Do all of this before its first reset. ------------------------ */

/* What `--env-kwarg NAME=VALUE` gave, or else `fallback`. One that is never read is refused. */
ENVSERVER_API double envserver_number(envserver_env* env, const char* name, double fallback);
ENVSERVER_API const char* envserver_text(envserver_env* env, const char* name, const char* fallback);

/* Its place in the vector. */
ENVSERVER_API int envserver_index(const envserver_env* env);

/* Each of these binds memory, which must stay where it is. An observation is read from there, and
 * an action is written there. `name` is NULL for a space of one field. Named fields make a Dict. */
ENVSERVER_API void envserver_floats(envserver_env* env, envserver_role role, const char* name,
                                    float* values, int size, double low, double high);
ENVSERVER_API void envserver_doubles(envserver_env* env, envserver_role role, const char* name,
                                     double* values, int size, double low, double high);
/* A Box of any shape, in C's order. `low` and `high` hold `bounds` numbers: 1, or one for each. */
ENVSERVER_API void envserver_box(envserver_env* env, envserver_role role, const char* name,
                                 void* values, envserver_dtype dtype, int axes, const int* shape,
                                 const double* low, const double* high, int bounds);
/* From 0 to `count` - 1. An action that is not is an error, and never reaches the simulator. */
ENVSERVER_API void envserver_discrete(envserver_env* env, envserver_role role, const char* name,
                                      int64_t* value, int count);
ENVSERVER_API void envserver_multi_discrete(envserver_env* env, envserver_role role,
                                            const char* name, int64_t* values, int size,
                                            const int* counts);
ENVSERVER_API void envserver_multi_binary(envserver_env* env, envserver_role role, const char* name,
                                          int8_t* values, int size);

/* A number that every info has under this name. */
ENVSERVER_API void envserver_info(envserver_env* env, const char* name, const double* value);

/* height x width x 3 bytes. If `draw` is not NULL, it is called first when a picture is wanted. */
ENVSERVER_API void envserver_picture(envserver_env* env, const unsigned char* rgb, int height,
                                     int width, void (*draw)(void* state), void* state);

/* For a library that keeps no global state: many of its environments may share a process. */
ENVSERVER_API void envserver_shareable(envserver_env* env);

/* At any time: what is under way has failed, for this reason. The episode is over. */
ENVSERVER_API void envserver_fail(envserver_env* env, const char* message);

/* ---- A program, which `envserver --exec` starts. ---------------------------------------------- */

/* Call it early in `main`, and under MPI in one rank only. It exits if envserver is not there. */
ENVSERVER_API envserver_env* envserver_connect(void);

/* Waits for the next episode, and returns 0 when the program should end. A program that can run
 * only one calls this once, and is started again for the next. */
ENVSERVER_API int envserver_reset(envserver_env* env, uint64_t* seed);

/* Sends the observation, with what the last action led to, and waits for the next action. It
 * returns 0 in its place if the episode is over. An episode's first reward and flags are ignored. */
ENVSERVER_API int envserver_exchange(envserver_env* env, double reward, int terminated,
                                     int truncated);

/* ---- A library, which `envserver --env ./libsim.so` loads. ------------------------------------
 *
 * ENVSERVER_LIBRARY(make, reset, step, close), once in the library, names these functions:
 *
 *   void* make(envserver_env* env);   It describes the environment, and returns its state.
 *   void reset(void* state, uint64_t seed);
 *   envserver_result step(void* state);
 *   void close(void* state);
 *
 * In C++, ENVSERVER_CLASS(Type) takes a class with a constructor, `reset` and `step` to match. An
 * exception that leaves one of them counts as envserver_fail.
 */

/* ==== The rest is private. ===================================================================== */

typedef struct {
  char* data;
  size_t size, capacity;
} envserver_bytes_;

typedef struct {
  void* values;
  size_t bytes;
  int is_binary;
  envserver_bytes_ counts; /* Of choices: an int for each element. */
} envserver_field_;

typedef struct {
  envserver_bytes_ fields, json;
  int is_named;
} envserver_space_;

struct envserver_env {
  envserver_space_ spaces[2];
  envserver_bytes_ arguments, infos, info_names, error, in, out;
  const unsigned char* rgb;
  int height, width, index, is_shareable;
  void (*draw)(void* state);
  void *draw_state, *state;
  /* Of a program: */
  int socket, is_described, owes_reply;
  char pending; /* A reset that has not begun, or the end of the connection. */
};

#define ENVSERVER_EACH_(Type, each, bytes) \
  for (Type* each = (Type*)(bytes).data; (char*)each != envserver_end_(&(bytes)); ++each)

static inline char* envserver_end_(const envserver_bytes_* bytes) {
  return bytes->data ? bytes->data + bytes->size : NULL;
}

/* Returns the new bytes, after which there is room for one more. */
static inline char* envserver_grow_(envserver_bytes_* bytes, size_t size) {
  if (bytes->size + size >= bytes->capacity) {
    bytes->capacity = 2 * (bytes->size + size) + 64;
    bytes->data = (char*)realloc(bytes->data, bytes->capacity);
    if (!bytes->data) abort();
  }
  bytes->size += size;
  return bytes->data + bytes->size - size;
}

static inline void envserver_add_(envserver_bytes_* bytes, const void* data, size_t size) {
  if (size) memcpy(envserver_grow_(bytes, size), data, size);
}

static inline void envserver_print_(envserver_bytes_* bytes, const char* format, ...) {
  va_list values;
  va_start(values, format);
  const size_t size = (size_t)vsnprintf(NULL, 0, format, values);
  va_end(values);
  va_start(values, format);
  vsnprintf(envserver_grow_(bytes, size), size + 1, format, values);
  va_end(values);
}

static inline void envserver_comma_(envserver_bytes_* json) {
  if (json->size && json->data[json->size - 1] != '[') envserver_add_(json, ",", 1);
}

static inline void envserver_quote_(envserver_bytes_* json, const char* text) {
  envserver_add_(json, "\"", 1);
  for (; *text; ++text) {
    const int needs_escape = (unsigned char)*text < ' ' || *text == '"' || *text == '\\';
    envserver_print_(json, needs_escape ? "\\u%04x" : "%c", *text);
  }
  envserver_add_(json, "\"", 1);
}

static inline void envserver_list_(envserver_bytes_* json, const char* key, const int* numbers,
                                   int size) {
  envserver_print_(json, ",\"%s\":[", key);
  for (int at = 0; at < size; ++at) envserver_print_(json, at ? ",%d" : "%d", numbers[at]);
  envserver_add_(json, "]", 1);
}

static inline void envserver_bounds_(envserver_bytes_* json, const char* key, const double* bounds,
                                     int size) {
  envserver_print_(json, ",\"%s\":[", key);
  for (int at = 0; at < size; ++at) {
    char text[40];
    snprintf(text, sizeof text, "%.17g", bounds[at]);
    char* const comma = strchr(text, ','); /* As in a German locale. */
    if (comma) *comma = '.';
    envserver_print_(json, at ? ",%s" : "%s", strchr(text, 'n') ? "null" : text); /* inf or nan */
  }
  envserver_add_(json, "]", 1);
}

/* The caller adds the rest of its JSON. */
static inline envserver_field_* envserver_bind_(envserver_env* env, envserver_role role,
                                                const char* name, const char* kind, void* values,
                                                size_t bytes) {
  envserver_space_* space = &env->spaces[role == ENVSERVER_ACTION];
  if (env->is_described) envserver_fail(env, "a field was bound after the first reset");
  if (space->fields.size && !(name && space->is_named))
    envserver_fail(env, "each field of a space with several needs a name");
  space->is_named = name != NULL;
  envserver_print_(&space->json, space->json.size ? "},{\"kind\":\"%s\"" : "{\"kind\":\"%s\"", kind);
  if (name) envserver_print_(&space->json, ",\"name\":"), envserver_quote_(&space->json, name);
  envserver_field_* field = (envserver_field_*)envserver_grow_(&space->fields, sizeof *field);
  memset(field, 0, sizeof *field);
  field->values = values, field->bytes = bytes;
  return field;
}

ENVSERVER_API void envserver_box(envserver_env* env, envserver_role role, const char* name,
                                 void* values, envserver_dtype dtype, int axes, const int* shape,
                                 const double* low, const double* high, int bounds) {
  static const char* const names[] = {"float32", "float64", "uint8", "int32", "int64"};
  static const size_t sizes[] = {4, 8, 1, 4, 8};
  envserver_bytes_* json = &env->spaces[role == ENVSERVER_ACTION].json;
  size_t bytes = sizes[dtype];
  for (int axis = 0; axis < axes; ++axis) bytes *= (size_t)shape[axis];
  envserver_bind_(env, role, name, "box", values, bytes);
  envserver_print_(json, ",\"dtype\":\"%s\"", names[dtype]);
  envserver_list_(json, "shape", shape, axes);
  envserver_bounds_(json, "low", low, bounds);
  envserver_bounds_(json, "high", high, bounds);
}

ENVSERVER_API void envserver_floats(envserver_env* env, envserver_role role, const char* name,
                                    float* values, int size, double low, double high) {
  envserver_box(env, role, name, values, ENVSERVER_FLOAT32, 1, &size, &low, &high, 1);
}

ENVSERVER_API void envserver_doubles(envserver_env* env, envserver_role role, const char* name,
                                     double* values, int size, double low, double high) {
  envserver_box(env, role, name, values, ENVSERVER_FLOAT64, 1, &size, &low, &high, 1);
}

ENVSERVER_API void envserver_discrete(envserver_env* env, envserver_role role, const char* name,
                                      int64_t* value, int count) {
  envserver_field_* field = envserver_bind_(env, role, name, "discrete", value, sizeof *value);
  envserver_add_(&field->counts, &count, sizeof count);
  envserver_print_(&env->spaces[role == ENVSERVER_ACTION].json, ",\"count\":%d", count);
}

ENVSERVER_API void envserver_multi_discrete(envserver_env* env, envserver_role role,
                                            const char* name, int64_t* values, int size,
                                            const int* counts) {
  envserver_field_* field =
      envserver_bind_(env, role, name, "multi_discrete", values, (size_t)size * sizeof *values);
  envserver_add_(&field->counts, counts, (size_t)size * sizeof *counts);
  envserver_list_(&env->spaces[role == ENVSERVER_ACTION].json, "counts", counts, size);
}

ENVSERVER_API void envserver_multi_binary(envserver_env* env, envserver_role role, const char* name,
                                          int8_t* values, int size) {
  envserver_bind_(env, role, name, "multi_binary", values, (size_t)size)->is_binary = 1;
  envserver_list_(&env->spaces[role == ENVSERVER_ACTION].json, "shape", &size, 1);
}

ENVSERVER_API void envserver_info(envserver_env* env, const char* name, const double* value) {
  if (env->is_described) envserver_fail(env, "an info was bound after the first reset");
  envserver_add_(&env->infos, &value, sizeof value);
  envserver_comma_(&env->info_names);
  envserver_quote_(&env->info_names, name);
}

ENVSERVER_API void envserver_picture(envserver_env* env, const unsigned char* rgb, int height,
                                     int width, void (*draw)(void* state), void* state) {
  env->rgb = rgb, env->height = height, env->width = width;
  env->draw = draw, env->draw_state = state;
}

ENVSERVER_API void envserver_shareable(envserver_env* env) { env->is_shareable = 1; }

ENVSERVER_API int envserver_index(const envserver_env* env) { return env->index; }

/* An argument is a byte that is ours to mark it as read, a double, its name, and its text. */
enum { ENVSERVER_NAME_AT_ = 1 + sizeof(double) };

static inline char* envserver_after_(char* text) { return text + strlen(text) + 1; }

static inline char* envserver_next_argument_(char* argument) {
  return envserver_after_(envserver_after_(argument + ENVSERVER_NAME_AT_));
}

static inline char* envserver_argument_(envserver_env* env, const char* name) {
  char* each = env->arguments.data;
  for (; each != envserver_end_(&env->arguments); each = envserver_next_argument_(each)) {
    if (strcmp(each + ENVSERVER_NAME_AT_, name) == 0) return *each = 1, each;
  }
  return NULL;
}

ENVSERVER_API const char* envserver_text(envserver_env* env, const char* name,
                                         const char* fallback) {
  char* argument = envserver_argument_(env, name);
  return argument ? envserver_after_(argument + ENVSERVER_NAME_AT_) : fallback;
}

ENVSERVER_API double envserver_number(envserver_env* env, const char* name, double fallback) {
  const char* argument = envserver_argument_(env, name);
  uint64_t bits = 0; /* -ffast-math would take a test for NaN away. */
  if (!argument) return fallback;
  memcpy(&bits, argument + 1, sizeof bits);
  if (bits << 1 <= UINT64_C(0x7FF) << 53) return memcpy(&fallback, &bits, sizeof bits), fallback;
  char message[200];
  snprintf(message, sizeof message, "the argument %s must be a number, not '%s'", name,
           envserver_text(env, name, ""));
  return envserver_fail(env, message), fallback;
}

/* Both forms answer with the same messages. Each is made in `out`. */

static inline void envserver_begin_(envserver_env* env, char kind) {
  const uint32_t header[2] = {(uint32_t)kind, 0};
  env->out.size = 0;
  envserver_add_(&env->out, header, sizeof header);
}

/* An error takes the place of the message that was begun. */
static inline const char* envserver_finish_(envserver_env* env) {
  if (env->error.size) {
    envserver_begin_(env, 'E');
    envserver_add_(&env->out, env->error.data, env->error.size);
    env->error.size = 0;
  }
  const uint32_t size = (uint32_t)(env->out.size - 8);
  memcpy(env->out.data + 4, &size, sizeof size);
  return env->out.data;
}

static inline void envserver_take_arguments_(envserver_env* env, const char* data, size_t size) {
  uint32_t index = 0;
  memcpy(&index, data, sizeof index);
  env->index = (int)index;
  envserver_add_(&env->arguments, data + sizeof index, size - sizeof index);
}

static inline void envserver_describe_(envserver_env* env) {
  envserver_bytes_* json = &env->out;
  env->is_described = 1;
  envserver_begin_(env, 'D');
  envserver_print_(json, "{\"picture\":%s,\"shareable\":%s,\"unread\":[",
                   env->rgb ? "true" : "false", env->is_shareable ? "true" : "false");
  char* each = env->arguments.data;
  for (; each != envserver_end_(&env->arguments); each = envserver_next_argument_(each)) {
    if (!*each) envserver_comma_(json), envserver_quote_(json, each + ENVSERVER_NAME_AT_);
  }
  envserver_print_(json, "],\"infos\":[");
  envserver_add_(json, env->info_names.data, env->info_names.size);
  envserver_print_(json, "]");
  for (int role = 0; role < 2; ++role) {
    const envserver_space_* space = &env->spaces[role];
    if (!space->json.size) continue;
    envserver_print_(json, ",\"%s\":%s", role ? "action" : "observation",
                     space->is_named ? "{\"kind\":\"dict\",\"fields\":[" : "");
    envserver_add_(json, space->json.data, space->json.size);
    envserver_print_(json, space->is_named ? "}]}" : "}");
  }
  envserver_print_(json, "}");
}

static inline void envserver_report_(envserver_env* env, envserver_result result) {
  const char flags[2] = {result.terminated != 0, result.truncated != 0};
  envserver_begin_(env, 'O');
  envserver_add_(&env->out, &result.reward, sizeof result.reward);
  envserver_add_(&env->out, flags, sizeof flags);
  ENVSERVER_EACH_(const double*, info, env->infos) envserver_add_(&env->out, *info, sizeof **info);
  ENVSERVER_EACH_(envserver_field_, field, env->spaces[0].fields)
  envserver_add_(&env->out, field->values, field->bytes);
}

static inline void envserver_show_(envserver_env* env) {
  const uint32_t sides[2] = {(uint32_t)env->height, (uint32_t)env->width};
  if (env->draw) env->draw(env->draw_state);
  envserver_begin_(env, 'I');
  envserver_add_(&env->out, sides, sizeof sides);
  envserver_add_(&env->out, env->rgb, (size_t)3 * sides[0] * sides[1]);
}

/* Whether it is within its space. A choice that is not could be an index past an array's end. */
static inline int envserver_put_(envserver_env* env, const envserver_field_* field,
                                 const char* from) {
  int is_valid = 1;
  for (size_t at = 0; at < field->counts.size / sizeof(int); ++at) {
    int64_t choice = 0;
    memcpy(&choice, from + at * sizeof choice, sizeof choice);
    is_valid &= 0 <= choice && choice < ((const int*)field->counts.data)[at];
  }
  for (size_t at = 0; field->is_binary && at < field->bytes; ++at) is_valid &= !(from[at] & ~1);
  if (!is_valid) return envserver_fail(env, "the action is not one of its space's choices"), 0;
  return memcpy(field->values, from, field->bytes), 1;
}

static inline int envserver_take_action_(envserver_env* env, const char* from) {
  ENVSERVER_EACH_(envserver_field_, field, env->spaces[1].fields) {
    if (!envserver_put_(env, field, from)) return 0;
    from += field->bytes;
  }
  return 1;
}

/* A program's end of its socket. */

static inline int envserver_transfer_(envserver_env* env, char* data, size_t size, int sends) {
#ifdef MSG_NOSIGNAL
  const int flags = MSG_NOSIGNAL;
#else
  const int flags = 0;
#endif
  while (size && env->pending != 'Q') {
    const ssize_t done = sends ? send(env->socket, data, size, flags) : read(env->socket, data, size);
    if (done > 0) {
      data += done, size -= (size_t)done;
    } else if (done == 0 || errno != EINTR) {
      env->pending = 'Q';
    }
  }
  return !size;
}

/* Whether it was the message that had been begun, and no error. */
static inline int envserver_reply_(envserver_env* env) {
  const int is_error = *envserver_finish_(env) == 'E';
  env->owes_reply = 0;
  return envserver_transfer_(env, env->out.data, env->out.size, 1) && !is_error;
}

/* The kind of the next command, whose bytes are then in `in`. It answers those for a picture. */
static inline char envserver_await_(envserver_env* env) {
  for (;; envserver_show_(env), envserver_reply_(env)) {
    uint32_t header[2] = {0, 0};
    env->in.size = 0;
    if (!envserver_transfer_(env, (char*)header, sizeof header, 0) ||
        !envserver_transfer_(env, envserver_grow_(&env->in, header[1]), header[1], 0)) {
      return 'Q';
    }
    if (header[0] != 'P') return (char)header[0];
  }
}

static inline void envserver_await_reset_(envserver_env* env) {
  while (!env->pending) {
    const char kind = envserver_await_(env);
    env->pending = kind == 'S' ? 0 : kind;
    env->owes_reply = kind == 'S';
    if (kind == 'S') envserver_fail(env, "its episode is over; reset it before the next step");
  }
}

ENVSERVER_API void envserver_fail(envserver_env* env, const char* message) {
  if (!env->error.size) envserver_print_(&env->error, "%s", *message ? message : "an error");
  if (env->owes_reply) envserver_reply_(env);
}

ENVSERVER_API envserver_env* envserver_connect(void) {
  static envserver_env only;
  envserver_env* env = &only;
  const char* path = getenv("ENVSERVER_SOCKET");
  const uint32_t version = ENVSERVER_VERSION;
  struct sockaddr_un address;
  memset(&address, 0, sizeof address);
  address.sun_family = AF_UNIX;
  strncpy(address.sun_path, path ? path : "", sizeof address.sun_path - 1);
  env->socket = socket(AF_UNIX, SOCK_STREAM, 0);
  if (!path || connect(env->socket, (struct sockaddr*)&address, sizeof address) != 0) {
    fprintf(stderr, path ? "cannot connect to envserver; only one process of a program may\n"
                         : "this program is an environment; start it with envserver --exec\n");
    exit(2);
  }
  fcntl(env->socket, F_SETFD, FD_CLOEXEC);
  envserver_begin_(env, 'V');
  envserver_add_(&env->out, &version, sizeof version);
  if (!envserver_reply_(env) || envserver_await_(env) != 'A') exit(2);
  envserver_take_arguments_(env, env->in.data, env->in.size);
  env->owes_reply = 1;
  return env;
}

ENVSERVER_API int envserver_reset(envserver_env* env, uint64_t* seed) {
  if (!env->is_described) {
    envserver_describe_(env);
    if (!env->owes_reply || !envserver_reply_(env)) env->pending = 'Q';
  }
  if (env->owes_reply)
    envserver_fail(env, "the program left an episode without terminating or truncating it");
  envserver_await_reset_(env);
  if (env->pending != 'R') return 0;
  if (seed) memcpy(seed, env->in.data, sizeof *seed);
  env->pending = 0, env->owes_reply = 1;
  return 1;
}

ENVSERVER_API int envserver_exchange(envserver_env* env, double reward, int terminated,
                                     int truncated) {
  const envserver_result result = {reward, terminated, truncated};
  if (!env->is_described) envserver_reset(env, NULL);
  if (!env->owes_reply) return 0;
  envserver_report_(env, result);
  if (!envserver_reply_(env)) return 0;
  if (terminated || truncated) return envserver_await_reset_(env), 0;
  const char kind = envserver_await_(env);
  if (kind != 'S') return env->pending = kind, 0;
  env->owes_reply = 1;
  return envserver_take_action_(env, env->in.data);
}

/* A library's exported functions. */

typedef struct {
  void* (*make)(envserver_env* env);
  void (*reset)(void* state, uint64_t seed);
  envserver_result (*step)(void* state);
  void (*close)(void* state);
} envserver_callbacks_;

/* A worker's environments, and their rows of its frames. envserver/worker/simulators/batch.py has
 * the same members. */
typedef struct {
  uint64_t count;
  envserver_env** envs;
  char **actions, **observations; /* For each field. */
  double *rewards, *infos;
  uint8_t *terminated, *truncated;
  uint8_t* resets;   /* Which rows to reset, and afterwards which have ended their episodes. */
  uint64_t* seeds;   /* The last of each. */
  uint64_t* running; /* One more than the row, which names the culprit of a crash. */
} envserver_batch_;

#ifdef __cplusplus
#include <exception>
#define ENVSERVER_EXPORT_ extern "C" __attribute__((visibility("default")))
#else
#define ENVSERVER_EXPORT_ __attribute__((visibility("default")))
#endif

#ifdef __cpp_exceptions
#define ENVSERVER_GUARD_(env, statement)                   \
  try {                                                    \
    statement;                                             \
  } catch (const std::exception& error) {                  \
    envserver_fail(env, error.what());                     \
  } catch (...) {                                          \
    envserver_fail(env, "an exception of an unknown type"); \
  }
#else
#define ENVSERVER_GUARD_(env, statement) statement
#endif

/* SplitMix64, in 63 bits. envserver/worker/simulators/env.py has the same. */
static inline uint64_t envserver_next_seed_(uint64_t seed) {
  seed += UINT64_C(0x9E3779B97F4A7C15);
  seed = (seed ^ seed >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
  seed = (seed ^ seed >> 27) * UINT64_C(0x94D049BB133111EB);
  return (seed ^ seed >> 31) >> 1;
}

static inline void envserver_free_(envserver_env* env) {
  for (int role = 0; role < 2; ++role) {
    ENVSERVER_EACH_(envserver_field_, field, env->spaces[role].fields) free(field->counts.data);
    free(env->spaces[role].fields.data), free(env->spaces[role].json.data);
  }
  free(env->arguments.data), free(env->infos.data), free(env->info_names.data);
  free(env->error.data), free(env->out.data), free(env);
}

/* Carries out one of a program's commands, or 'E' to fetch an error, or 'Q' to close. */
static inline const char* envserver_answer_(envserver_callbacks_ its, envserver_env* env, int kind,
                                            const char* data, size_t size) {
  envserver_result result = {0, 0, 0};
  uint64_t seed = 0;
  if (kind == 'Q') {
    if (env->state && its.close) its.close(env->state);
    return envserver_free_(env), (const char*)NULL;
  }
  if (kind == 'A') {
    envserver_take_arguments_(env, data, size);
    ENVSERVER_GUARD_(env, env->state = its.make(env));
    envserver_describe_(env);
  } else if (kind == 'P') {
    ENVSERVER_GUARD_(env, envserver_show_(env));
  } else if (kind == 'R') {
    memcpy(&seed, data, sizeof seed);
    ENVSERVER_GUARD_(env, its.reset(env->state, seed));
    envserver_report_(env, result);
  } else if (kind == 'S' && envserver_take_action_(env, data)) {
    ENVSERVER_GUARD_(env, result = its.step(env->state));
    envserver_report_(env, result);
  }
  return envserver_finish_(env);
}

static inline envserver_result envserver_step_row_(envserver_callbacks_ its,
                                                   const envserver_batch_* batch, size_t row) {
  envserver_env* env = batch->envs[row];
  envserver_result result = {0, 0, 0};
  char** rows = batch->actions;
  ENVSERVER_EACH_(envserver_field_, field, env->spaces[1].fields) {
    if (!envserver_put_(env, field, *rows++ + row * field->bytes)) return result;
  }
  ENVSERVER_GUARD_(env, result = its.step(env->state));
  return result;
}

/* Resets the rows that `resets` names. It steps the others, or with `only_resets` leaves them and
 * all rewards and flags alone. Returns how many have ended their episodes, or -1 for an error. */
static inline int envserver_advance_(envserver_callbacks_ its, const envserver_batch_* batch,
                                     int only_resets) {
  int ended = 0;
  for (size_t row = 0; row < batch->count; ++row) {
    envserver_env* env = batch->envs[row];
    envserver_result result = {0, 0, 0};
    *batch->running = row + 1;
    if (batch->resets[row]) {
      batch->seeds[row] = envserver_next_seed_(batch->seeds[row]);
      ENVSERVER_GUARD_(env, its.reset(env->state, batch->seeds[row]));
    } else if (only_resets) {
      continue;
    } else {
      result = envserver_step_row_(its, batch, row);
    }
    if (env->error.size) return -1;
    char** rows = batch->observations;
    ENVSERVER_EACH_(envserver_field_, field, env->spaces[0].fields)
    memcpy(*rows++ + row * field->bytes, field->values, field->bytes);
    double* numbers = batch->infos + row * (env->infos.size / sizeof(double*));
    ENVSERVER_EACH_(const double*, info, env->infos) *numbers++ = **info;
    ended += batch->resets[row] = result.terminated || result.truncated;
    if (only_resets) continue;
    batch->rewards[row] = result.reward;
    batch->terminated[row] = result.terminated != 0;
    batch->truncated[row] = result.truncated != 0;
  }
  *batch->running = 0;
  return ended;
}

#define ENVSERVER_LIBRARY(make, reset, step, close)                                                \
  static const envserver_callbacks_ envserver_its_ = {make, reset, step, close};                   \
  ENVSERVER_EXPORT_ int envserver_version(void) { return ENVSERVER_VERSION; }                      \
  ENVSERVER_EXPORT_ void* envserver_new(void) { return calloc(1, sizeof(envserver_env)); }         \
  ENVSERVER_EXPORT_ const char* envserver_answer(envserver_env* env, int kind, const char* data,   \
                                                 size_t size) {                                    \
    return envserver_answer_(envserver_its_, env, kind, data, size);                               \
  }                                                                                                \
  ENVSERVER_EXPORT_ int envserver_advance(const envserver_batch_* batch, int only_resets) {        \
    return envserver_advance_(envserver_its_, batch, only_resets);                                 \
  }

#ifdef __cplusplus
template <class Type>
struct envserver_class_ {
  static void* make(envserver_env* env) { return new Type(env); }
  static void reset(void* state, uint64_t seed) { static_cast<Type*>(state)->reset(seed); }
  static envserver_result step(void* state) { return static_cast<Type*>(state)->step(); }
  static void close(void* state) { delete static_cast<Type*>(state); }
};

#define ENVSERVER_CLASS(Type)                                                    \
  ENVSERVER_LIBRARY(envserver_class_<Type>::make, envserver_class_<Type>::reset, \
                    envserver_class_<Type>::step, envserver_class_<Type>::close)
#endif

#endif /* ENVSERVER_H */
