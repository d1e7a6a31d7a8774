if(TUTTI_WITH_LIBFABRIC)
  set(ofi_sources adapters.cpp endpoint.cpp frame_sender.cpp library.cpp multiplexer.cpp ofi_link.cpp
    ofi_transport.cpp providers.cpp registrar.cpp registration_cache.cpp reorder_buffer.cpp stream_reader.cpp stream_writer.cpp)
  target_include_directories(tutti_net SYSTEM PRIVATE ${TUTTI_LIBFABRIC_INCLUDE_DIR})
else()
  set(ofi_sources absent.cpp reorder_buffer.cpp)
endif()
list(TRANSFORM ofi_sources PREPEND ${CMAKE_CURRENT_LIST_DIR}/)
target_sources(tutti_net PRIVATE ${ofi_sources})
