#include "collector/live/recording_view.h"
