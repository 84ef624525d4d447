# Everything that building needs, for people without root. See docs/install.md.
name: unseen
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  - cxx-compiler
  - cmake
  - ninja
  - pkg-config
  - cli11
  - hdf5
  - libarchive
  - libboost-headers
  - libcurl
  - libhwy
  - libvips
  - nlohmann_json
  - openssl
  - tomlplusplus
  - zlib
  # GLib's pkg-config file names these.
  - glib
  - expat
