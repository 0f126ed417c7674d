# kpack-build must be on PATH. Its lists of files become the file sections.
Name:           saxpy
Version:        1.0.0
Release:        1%{?dist}
Summary:        Scaled vector addition on AMD GPUs
License:        MIT
Source0:        %{name}-%{version}.tar.gz
Requires:       (%{name}-all = %{version}-%{release} or %{name}-instinct = %{version}-%{release} or %{name}-rdna2 = %{version}-%{release})
Suggests:       %{name}-all = %{version}-%{release}

%description
The host library. It also needs the package for your GPU's family.

%package instinct
Summary:        GPU code of saxpy for AMD Instinct
Requires:       %{name} = %{version}-%{release}
%description instinct
%{summary}.

%package rdna2
Summary:        GPU code of saxpy for RDNA 2
Requires:       %{name} = %{version}-%{release}
%description rdna2
%{summary}.

%package instinct-debug
Summary:        GPU code of saxpy for AMD Instinct, with debug data
Requires:       %{name}-instinct = %{version}-%{release}
%description instinct-debug
%{summary}.

%package rdna2-debug
Summary:        GPU code of saxpy for RDNA 2, with debug data
Requires:       %{name}-rdna2 = %{version}-%{release}
%description rdna2-debug
%{summary}.

%package all
Summary:        GPU code of saxpy for every family
Requires:       %{name}-instinct = %{version}-%{release}
Requires:       %{name}-rdna2 = %{version}-%{release}
%description all
%{summary}.

%package devel
Summary:        Development files of saxpy
Requires:       %{name} = %{version}-%{release}
%description devel
%{summary}.

%prep
%setup -q

%build
cmake -B build -DCMAKE_BUILD_TYPE=RelWithDebInfo -DCMAKE_CXX_COMPILER=hipcc \
  -DCMAKE_CXX_FLAGS=-gdwarf-4 -DGPU_TARGETS="gfx90a;gfx1030" -DKPACK_DEBUG=separate \
  -DCMAKE_INSTALL_PREFIX=%{_prefix} -DCMAKE_INSTALL_LIBDIR=%{_lib} -DCMAKE_INSTALL_SO_NO_EXE=OFF \
  -DCMAKE_MODULE_PATH="$(kpack-build --cmake-dir)" -DKPACK_FILE_LISTS="$PWD/lists"
cmake --build build %{?_smp_mflags}

%install
for component in runtime dev; do
  DESTDIR=%{buildroot} cmake --install build --component $component
done

%files -f lists/runtime/host.list
%license LICENSE
%dir %{_libdir}/kpack

%files instinct -f lists/runtime/instinct.list
%license LICENSE

%files rdna2 -f lists/runtime/rdna2.list
%license LICENSE

%files instinct-debug -f lists/runtime/instinct-debug.list
%license LICENSE

%files rdna2-debug -f lists/runtime/rdna2-debug.list
%license LICENSE

%files all

%files devel -f lists/dev/host.list
