# Sourced after common.sh, this makes `configure` and `build_targets` cross-build for aarch64 in build-aarch64.
# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154

machine=aarch64
build=$root/build-aarch64
toolchain=$root/cmake/aarch64.cmake
arm_root=$root/.toolkit/debian-aarch64

# Some of these cannot be installed beside their x86-64 builds, so they are only unpacked. The sysroot gets a
# database for dpkg-query, from which the build gathers the licence notices.
fetch_arm_libraries() {
  [[ $(cat "$arm_root/.complete" 2>/dev/null) != "${library_packages[*]}" ]] || return 0
  local apt=$arm_root/apt database=$arm_root/var/lib/dpkg deb link
  say "Fetching Debian's libraries for aarch64 into $arm_root"
  rm -rf "$arm_root"
  mkdir -p "$apt/"{lists,archives}/partial "$database/info"
  local options=(-qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State="$apt"
    -o Dir::State::status=/dev/null -o Dir::Cache="$apt" -o Debug::NoLocking=true -o APT::Sandbox::User="$(id -un)")
  apt-get "${options[@]}" update >&2
  apt-get "${options[@]}" install --download-only --no-install-recommends "${library_packages[@]}" libgmock-dev \
    libstdc++6 >&2
  for deb in "$apt"/archives/*.deb; do
    dpkg-deb --vextract "$deb" "$arm_root" | sed -e 's/^\.\/$/.\/./' -e 's/^\.//' -e 's/\/$//' \
      >"$database/info/$(dpkg-deb --field "$deb" Package).list"
    dpkg-deb --field "$deb" Package Version Architecture Source Maintainer Description
    printf 'Status: install ok installed\n\n'
  done >"$database/status"
  find "$arm_root" -type l -lname '/*' | while read -r link; do
    ln -sfnr "$arm_root$(readlink "$link")" "$link"
  done
  rm -rf "$apt"
  echo "${library_packages[*]}" >"$arm_root/.complete"
}

# The build runs brickctl, to write its man page.
install_packages g++-aarch64-linux-gnu qemu-user-static
fetch_arm_libraries
