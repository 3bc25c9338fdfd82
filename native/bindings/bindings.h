#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "device/device.h"

namespace pybind11::detail {

/// Names and paths from a program need not be UTF-8; other bytes cross as surrogates.
template <>
struct type_caster<std::string> {
  PYBIND11_TYPE_CASTER(std::string, const_name("str"));
  bool load(handle source, bool) {
    if (!PyUnicode_Check(source.ptr())) return false;
    const auto encoded = reinterpret_steal<object>(
        PyUnicode_AsEncodedString(source.ptr(), "utf-8", "surrogateescape"));
    if (!encoded) throw error_already_set();
    value.assign(PyBytes_AsString(encoded.ptr()), PyBytes_Size(encoded.ptr()));
    return true;
  }
  static handle cast(const std::string& text, return_value_policy, handle) {
    return PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()),
                                "surrogateescape");
  }
};

template <>
struct type_caster<cudaext::Bytes> {
  PYBIND11_TYPE_CASTER(cudaext::Bytes, const_name("bytes"));
  bool load(handle source, bool) {
    if (!PyBytes_Check(source.ptr())) return false;
    const char* data = PyBytes_AsString(source.ptr());
    value.assign(data, data + PyBytes_Size(source.ptr()));
    return true;
  }
  static handle cast(const cudaext::Bytes& data, return_value_policy, handle) {
    return PyBytes_FromStringAndSize(reinterpret_cast<const char*>(data.data()),
                                     static_cast<Py_ssize_t>(data.size()));
  }
};

template <>
struct type_caster<cudaext::Dim3> {
  PYBIND11_TYPE_CASTER(cudaext::Dim3, const_name("tuple[int, int, int]"));
  bool load(handle source, bool convert) {
    make_caster<std::array<cudaext::u32, 3>> parts;
    if (!parts.load(source, convert)) return false;
    const std::array<cudaext::u32, 3>& axes = parts;
    value = {axes[0], axes[1], axes[2]};
    return true;
  }
  static handle cast(cudaext::Dim3 dim, return_value_policy, handle) {
    return make_tuple(dim.x, dim.y, dim.z).release();
  }
};

}  // namespace pybind11::detail

namespace cudaext::bindings {

namespace py = pybind11;

void bind_rows(py::module_& module);
void bind_engine(py::module_& module);

}  // namespace cudaext::bindings
