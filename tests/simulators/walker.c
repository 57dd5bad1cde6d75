/* Uses all of envserver.h, as a program, or with -DLIBRARY as a library. twins.py has its twin. */
#include <envserver.h>

typedef struct {
  envserver_env* env;
  float position[2], push[2];
  int64_t cell, digits[2], gear;
  int8_t flags[3], switches[2];
  unsigned char picture[2][3][3];
  double steps, index, length;
  const char* fault;
  uint64_t seed;
} Walker;

static void draw(void* state) {
  Walker* w = state;
  memset(w->picture, (int)w->steps, sizeof w->picture);
}

static void* make(envserver_env* env) {
  static const int counts[] = {3, 4};
  Walker* w = calloc(1, sizeof *w);
  w->env = env, w->index = envserver_index(env);
  w->length = envserver_number(env, "length", 7);
  w->fault = envserver_text(env, "fault", "");
  envserver_floats(env, ENVSERVER_OBSERVATION, "position", w->position, 2, -INFINITY, 1e6);
  envserver_discrete(env, ENVSERVER_OBSERVATION, "cell", &w->cell, 5);
  envserver_multi_binary(env, ENVSERVER_OBSERVATION, "flags", w->flags, 3);
  envserver_multi_discrete(env, ENVSERVER_OBSERVATION, "digits", w->digits, 2, counts);
  envserver_floats(env, ENVSERVER_ACTION, "push", w->push, 2, -1, 1);
  envserver_discrete(env, ENVSERVER_ACTION, "gear", &w->gear, 3);
  envserver_multi_binary(env, ENVSERVER_ACTION, "switches", w->switches, 2);
  envserver_info(env, "steps", &w->steps);
  envserver_info(env, "index", &w->index);
  envserver_picture(env, &w->picture[0][0][0], 2, 3, draw, w);
  envserver_shareable(env);
  return w;
}

static void reset(void* state, uint64_t seed) {
  static int resets;
  Walker* w = state;
  w->seed = seed + (strcmp(w->fault, "forgetful") ? 0 : resets++);
  w->position[0] = (float)(w->seed % 100), w->position[1] = 0;
  w->cell = (int64_t)(w->seed % 5), w->steps = 0;
  memset(w->flags, 0, sizeof w->flags), memset(w->digits, 0, sizeof w->digits);
}

static void misbehave(Walker* w) {
  printf("about to %s\n", w->fault);
  if (!strcmp(w->fault, "fail")) envserver_fail(w->env, "the mesh has folded");
  if (!strcmp(w->fault, "exit")) exit(3);
  if (!strcmp(w->fault, "crash")) *(volatile int*)NULL = 0; /* The line of the crash. */
  if (!strcmp(w->fault, "hang")) sleep(600);
  if (!strcmp(w->fault, "babble") && write(w->env->socket, "Residual: 0.001\n", 16)) sleep(600);
}

static envserver_result step(void* state) {
  Walker* w = state;
  if (++w->steps == 3 && w->gear == 2 && *w->fault) misbehave(w);
  for (int at = 0; at < 2; ++at) w->position[at] += w->push[at], w->flags[at] = w->switches[at];
  w->cell = (w->cell + w->gear) % 5;
  w->digits[0] = w->gear, w->digits[1] = (int64_t)w->steps % 4;
  const envserver_result result = {w->position[1], w->cell == 4, w->steps >= w->length};
  return result;
}

#ifdef LIBRARY
ENVSERVER_LIBRARY(make, reset, step, free)
#else
int main(int count, char** arguments) {
  envserver_env* env = envserver_connect();
  Walker* w = make(env);
  uint64_t seed;
  fclose(fopen("mesh.dat", "w"));
  while (envserver_reset(env, &seed)) {
    envserver_result result = {0, 0, 0};
    reset(w, seed);
    while (envserver_exchange(env, result.reward, result.terminated, result.truncated))
      result = step(w);
    if (count > 1 && !strcmp(arguments[1], "--once")) break;
  }
  free(w);
  return 0;
}
#endif
