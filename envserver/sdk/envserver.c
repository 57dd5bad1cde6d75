/* The header's functions as symbols, for Fortran and other languages to link. */
#define ENVSERVER_API
#include "envserver.h"
