#ifndef FAULTS_STORM_H
#define FAULTS_STORM_H

#include "test/fabric/conformance/rig.h"

void storm(void);

#endif
