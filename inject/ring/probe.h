// What libbrick.so's brick_probe tells `brickctl doctor`: lines of "KEY: VALUE". Each is written
// before the next step starts, so after a crash the last one shows where it happened.
#pragma once

namespace brick::ring::probe {

inline constexpr const char* kFunction = "brick_probe";

inline constexpr const char* kMagic = "magic";        // That of layout.h.
inline constexpr const char* kBrickctl = "brickctl";  // Empty if the library finds none.
inline constexpr const char* kUnwinder = "unwinder";  // How many frames its own stack has.
// A complaint about a setting, as the library says it on stderr. There may be several.
inline constexpr const char* kComplaint = "brick";

inline constexpr const char* kDriver = "driver";  // Its path, with links followed.
inline constexpr const char* kDriverError = "driver-error";
inline constexpr const char* kDriverVersion = "driver-version";
inline constexpr const char* kInjected = "injected";  // The driver has called the library.
inline constexpr const char* kInitResult = "init-result";
inline constexpr const char* kInitError = "init-error";  // That result's name.
inline constexpr const char* kDevices = "devices";

inline constexpr const char* kCuptiOpening = "cupti-opening";  // Each candidate in turn.
inline constexpr const char* kCupti = "cupti";                 // The path of the one that opened.
inline constexpr const char* kCuptiVersion = "cupti-version";
inline constexpr const char* kCuptiUnusable = "cupti-unusable";  // Why, and what to do.
inline constexpr const char* kCuptiRefusal = "cupti-refusal";    // The call that failed, and how.
inline constexpr const char* kCuptiTaken = "cupti-taken";        // By another tool.
inline constexpr const char* kCuptiDone = "cupti-done";

}  // namespace brick::ring::probe
