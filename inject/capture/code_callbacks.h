// Follows modules from their loading to the launches of their kernels.
#pragma once

#include <cupti.h>

#include "inject/capture/function_table.h"
#include "inject/capture/image_recorder.h"
#include "inject/capture/launch_parameters.h"

namespace brick::capture {

class CodeCallbacks {
 public:
  explicit CodeCallbacks(Session& session)
      : session_(session), functions_(session), images_(session) {}

  // For the driver calls that load, unload or look up code.
  static void OnEnter(CUpti_CallbackId id);
  void OnLeave(CUpti_CallbackId id, const CUpti_CallbackData& call, bool succeeded);

  void OnModuleLoaded(const CUpti_ResourceData& resource);
  void OnContextEnded() { functions_.ForgetFunctions(); }

  // At the exit of the call, before that is recorded.
  void OnLaunch(const Launch& launch, bool succeeded);

 private:
  ring::Image NewModule(const void* handle_address);

  Session& session_;
  FunctionTable functions_;
  ImageRecorder images_;
};

}  // namespace brick::capture
